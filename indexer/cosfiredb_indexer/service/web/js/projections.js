// Sky projections on to a WIDTH by HEIGHT box, with north up and east to the left.

export const WIDTH = 280;
export const HEIGHT = 220;

const RADIAN = Math.PI / 180;
const STEPS_DEG = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30];
const WIDEST_FIELD_DEG = 30;
const { sin, cos, asin, atan2, hypot, abs, max, min } = Math;

const vector = ({ ra, dec }) => [
  cos(dec * RADIAN) * cos(ra * RADIAN),
  cos(dec * RADIAN) * sin(ra * RADIAN),
  sin(dec * RADIAN),
];
const position = ([x, y, z]) => ({ ra: atan2(y, x) / RADIAN, dec: atan2(z, hypot(x, y)) / RADIAN });
const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);
const between = (from, to, steps) =>
  Array.from({ length: steps + 1 }, (_, n) => from + ((to - from) * n) / steps);
const multiples = (step, from, to) =>
  Array.from(
    { length: Math.floor(to / step) - Math.ceil(from / step) + 1 },
    (_, n) => (Math.ceil(from / step) + n) * step,
  );
const label = (deg) => `${Number(deg.toFixed(3))}°`.replace("-", "−");
const meridian = (ra, from, to) => between(from, to, 48).map((dec) => ({ ra, dec }));
const parallel = (dec, from, to) => between(from, to, 48).map((ra) => ({ ra, dec }));

/** Axes at a point on the sky: towards it, east and north. */
const axesAt = ({ ra, dec }) =>
  [
    { ra, dec },
    { ra: ra + 90, dec: 0 },
    { ra, dec: dec + 90 },
  ].map(vector);

function galacticPlane() {
  const [, east, north] = axesAt({ ra: 192.85948, dec: 27.12825 });
  const at = (angle) =>
    position(east.map((value, axis) => value * cos(angle) + north[axis] * sin(angle)));
  const points = between(0, 2 * Math.PI, 240).map(at);
  return points.map(({ ra, dec }) => ({ ra: (ra + 360) % 360, dec })).sort((a, b) => a.ra - b.ra);
}

/** Hammer's equal-area projection, centred on RA 180. */
export function wholeSky() {
  function project({ ra, dec }) {
    const [half, latitude] = [((ra - 180) * RADIAN) / 2, dec * RADIAN];
    const scale = (WIDTH / 2 - 4) / Math.sqrt(1 + cos(latitude) * cos(half));
    return [
      WIDTH / 2 - scale * cos(latitude) * sin(half),
      HEIGHT / 2 - (scale * sin(latitude)) / 2,
    ];
  }
  const lines = [
    ...multiples(60, 0, 360).map((ra) => meridian(ra, -90, 90)),
    ...multiples(30, -60, 60).map((dec) => parallel(dec, 0, 360)),
  ];
  const labels = [60, 180, 300].map((ra) => ({
    text: label(ra),
    at: project({ ra, dec: -12 }),
    anchor: "middle",
  }));
  return { project, lines, labels, plane: galacticPlane() };
}

/** A gnomonic projection that just holds the points, or null if they are too far apart. */
export function field(points) {
  const vectors = points.map(vector);
  const centre = position(
    [0, 1, 2].map((axis) => vectors.reduce((sum, one) => sum + one[axis], 0)),
  );
  const [towards, east, north] = axesAt(centre);
  if (vectors.some((one) => dot(one, towards) < cos(WIDEST_FIELD_DEG * RADIAN))) return null;
  const flat = (one) => [east, north].map((axis) => dot(one, axis) / max(dot(one, towards), 0.01));
  const spread = max(...vectors.map(flat).flatMap(([x, y]) => [abs(x) / WIDTH, abs(y) / HEIGHT]));
  const scale = 0.42 / max(spread, (0.02 * RADIAN) / HEIGHT);

  function project(point) {
    const [x, y] = flat(vector(point));
    return [WIDTH / 2 - scale * x, HEIGHT / 2 - scale * y];
  }

  const reach = Math.atan(hypot(WIDTH, HEIGHT) / 2 / scale) / RADIAN;
  const hasPole = abs(centre.dec) + reach >= 90;
  const half = hasPole ? 180 : asin(sin(reach * RADIAN) / cos(centre.dec * RADIAN)) / RADIAN;
  const [ras, decs] = [
    [centre.ra - half, centre.ra + half],
    [max(centre.dec - reach, -90), min(centre.dec + reach, 90)],
  ];
  const ticks = (span) =>
    multiples(STEPS_DEG.find((step) => (span[1] - span[0]) / step < 8) ?? 60, ...span);
  const nearest = (line, axis, to) =>
    line.map(project).reduce((best, at) => (abs(at[axis] - to) < abs(best[axis] - to) ? at : best));

  const meridians = ticks(ras).map((ra) => meridian(ra, ...decs));
  const parallels = ticks(decs).map((dec) => parallel(dec, ...ras));
  const labels = [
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
  return { project, lines: [...meridians, ...parallels], labels };
}
