// Lambert's equal-area projection about any centre, from the whole sky down to arcseconds.
// It draws on a WIDTH by HEIGHT box, with north up and east to the left.

export const WIDTH = 280;
export const HEIGHT = 220;
/** The box's units for a radian, with the whole sky in view and at the closest zoom. */
export const SCALES = [HEIGHT / 4.1, 3e6];

const RADIAN = Math.PI / 180;
const STEPS_DEG = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30];
const { sin, cos, asin, atan2, hypot, abs, max, min, sqrt } = Math;

const vector = ({ ra, dec }) => [
  cos(dec * RADIAN) * cos(ra * RADIAN),
  cos(dec * RADIAN) * sin(ra * RADIAN),
  sin(dec * RADIAN),
];
const position = ([x, y, z]) => ({ ra: atan2(y, x) / RADIAN, dec: atan2(z, hypot(x, y)) / RADIAN });
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const mix = (vectors, weights) =>
  [0, 1, 2].map((axis) =>
    vectors.reduce((sum, each, n) => sum + each[axis] * (weights?.[n] ?? 1), 0),
  );
const between = (from, to, steps) =>
  Array.from({ length: steps + 1 }, (_, n) => from + ((to - from) * n) / steps);
const multiples = (step, from, to) =>
  Array.from(
    { length: Math.floor(to / step) - Math.ceil(from / step) + 1 },
    (_, n) => (Math.ceil(from / step) + n) * step,
  );
const label = (deg) => `${Number(deg.toFixed(3))}°`.replace("-", "−");

/** Axes at a point on the sky: towards it, east and north. */
const axesAt = ({ ra, dec }) =>
  [
    { ra, dec },
    { ra: ra + 90, dec: 0 },
    { ra, dec: dec + 90 },
  ].map(vector);

const [, ...IN_GALACTIC_PLANE] = axesAt({ ra: 192.85948, dec: 27.12825 });
export const GALACTIC_PLANE = between(0, 2 * Math.PI, 240).map((angle) =>
  position(mix(IN_GALACTIC_PLANE, [cos(angle), sin(angle)])),
);

/** Return `project`, from a position to [x, y], and `unproject`, which gives null off the sky. */
export function projection({ centre, scale }) {
  const axes = axesAt(centre);
  function project(point) {
    const [towards, east, north] = axes.map(dot.bind(null, vector(point)));
    const stretch = scale * sqrt(2 / max(1 + towards, 1e-12));
    return [WIDTH / 2 - stretch * east, HEIGHT / 2 - stretch * north];
  }
  function unproject([x, y]) {
    const [east, north] = [(WIDTH / 2 - x) / scale, (HEIGHT / 2 - y) / scale];
    const squared = east ** 2 + north ** 2;
    const shrink = sqrt(1 - squared / 4);
    return squared > 4
      ? null
      : position(mix(axes, [1 - squared / 2, shrink * east, shrink * north]));
  }
  return { project, unproject };
}

/** Return the centre and scale that just hold the points. */
export function holding(points) {
  const centre = position(mix(points.map(vector)));
  const offsets = points.map(projection({ centre, scale: 1 }).project);
  const spread = offsets.reduce(
    (most, [x, y]) => max(most, abs(x / WIDTH - 0.5), abs(y / HEIGHT - 0.5)),
    (0.02 * RADIAN) / HEIGHT,
  );
  return { centre, scale: max(0.42 / spread, SCALES[0]) };
}

/** Return the meridians and parallels in view, and their labels. */
export function graticule({ centre, scale }) {
  const { project } = projection({ centre, scale });
  const reach = (2 * asin(min(hypot(WIDTH, HEIGHT) / 4 / scale, 1))) / RADIAN;
  const hasPole = abs(centre.dec) + reach >= 90;
  const half = hasPole ? 180 : asin(sin(reach * RADIAN) / cos(centre.dec * RADIAN)) / RADIAN;
  const ras = [centre.ra - half, centre.ra + half];
  const decs = [max(centre.dec - reach, -90), min(centre.dec + reach, 90)];
  const ticks = (span) =>
    multiples(STEPS_DEG.find((step) => (span[1] - span[0]) / step < 8) ?? 60, ...span);
  const meridians = ticks(ras).map((ra) => between(...decs, 60).map((dec) => ({ ra, dec })));
  const parallels = ticks(decs).map((dec) => between(...ras, 90).map((ra) => ({ ra, dec })));

  // Labels go where a line leaves the box or, with the whole sky in view, across its middle.
  const isWide = 2 * scale < hypot(WIDTH, HEIGHT) / 2;
  const nearest = (line, axis, to) =>
    line.map(project).reduce((best, at) => (abs(at[axis] - to) < abs(best[axis] - to) ? at : best));
  const labels = isWide
    ? meridians
        .filter(([{ ra }]) => abs(ra - centre.ra) < 150)
        .map(([{ ra }]) => ({
          text: label((ra + 720) % 360),
          at: project({ ra, dec: 0 }),
          anchor: "middle",
        }))
    : [
        ...meridians
          .map((line) => [line[0].ra, nearest(line, 1, HEIGHT)])
          .filter(([, [x, y]]) => x > 24 && x < WIDTH - 20 && abs(y - HEIGHT) < 12)
          .map(([ra, [x]]) => ({
            text: label((ra + 720) % 360),
            at: [x, HEIGHT - 5],
            anchor: "middle",
          })),
        ...parallels
          .map((line) => [line[0].dec, nearest(line, 0, 0)])
          .filter(([, [x, y]]) => y > 14 && y < HEIGHT - 20 && abs(x) < 12)
          .map(([dec, [, y]]) => ({ text: label(dec), at: [5, y - 3], anchor: "start" })),
      ];
  return { lines: [...meridians, ...parallels], labels };
}
