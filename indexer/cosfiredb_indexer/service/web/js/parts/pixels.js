// From a picture's values to colours and contours.

const [LINEAR_SIGMAS, MOST_SOFTENING] = [5, 30];
const FIRST_CONTOUR_SIGMAS = 3;
const MOST_CONTOURS = 10;

/** From a share of the range to a share of the colours. Asinh stays linear through the noise. */
export const STRETCHES = {
  asinh: (share, softening) => Math.asinh(softening * share) / Math.asinh(softening),
  linear: (share) => share,
  "square root": Math.sqrt,
  log: (share) => Math.log10(1 + 999 * share) / 3,
};

/** Each scale's colours at even steps. */
export const COLOURS = {
  inferno: "#000004 #210c4a #57106e #8a226a #bc3754 #e45a31 #f98e09 #f9cb35 #fcffa4".split(" "),
  grey: ["#000", "#fff"],
  "grey on white": ["#fff", "#000"],
};

export const decode = (base64) =>
  new Float32Array(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)).buffer);

function palette(name) {
  const context = new OffscreenCanvas(256, 1).getContext("2d");
  const ramp = context.createLinearGradient(0, 0, 256, 0);
  COLOURS[name].forEach((colour, step, all) => ramp.addColorStop(step / (all.length - 1), colour));
  context.fillStyle = ramp;
  context.fillRect(0, 0, 256, 1);
  return new Uint32Array(context.getImageData(0, 0, 256, 1).data.buffer);
}

/** The scale runs from just under the sky to `cut` times the peak. Blank pixels stay clear. */
export function paint(canvas, { values, side, level, noise, peak }, { stretch, colours, cut }) {
  const [low, range] = [level - noise / 2, cut * peak + noise / 2];
  const [image, table] = [new ImageData(side, side), palette(colours)];
  const painted = new Uint32Array(image.data.buffer);
  const softening = Math.min(range / (LINEAR_SIGMAS * noise), MOST_SOFTENING);
  const curve = STRETCHES[stretch];
  values.forEach((value, at) => {
    const share = Math.min(Math.max((value - low) / range, 0), 1);
    if (!Number.isNaN(share)) painted[at] = table[Math.round(255 * curve(share, softening))];
  });
  canvas.width = canvas.height = side;
  canvas.getContext("2d").putImageData(image, 0, 0);
}

export function contourLevels({ level, noise, peak, is_rendered: isRendered }) {
  if (isRendered) return [0.25, 0.5, 0.75].map((share) => share * peak);
  const first = noise ? FIRST_CONTOUR_SIGMAS * noise : peak / 16;
  return Array.from({ length: MOST_CONTOURS }, (_, step) => first * 2 ** step)
    .filter((height) => height < peak)
    .map((height) => level + height);
}

export function describeContours({ noise, unit, is_rendered: isRendered }) {
  if (isRendered) return "Contours are at quarters of its brightest shade.";
  const sigma = unit ? `, where σ is ${Number(noise.toPrecision(2))} ${unit}` : "";
  return `Contours double from ${noise ? `${FIRST_CONTOUR_SIGMAS}σ${sigma}` : "1/16 of the peak"}.`;
}

/** Marching squares: join the points at which a level crosses the sides of each square of pixels. */
export function contourPath({ values, side }, level) {
  const [across, down] = [
    [0, 1, 1, 0],
    [0, 0, 1, 1],
  ];
  let path = "";
  for (let y = 0; y < side - 1; y++) {
    for (let x = 0; x < side - 1; x++) {
      let crossings = 0;
      for (let corner = 0; corner < 4; corner++) {
        const next = (corner + 1) % 4;
        const from = values[(y + down[corner]) * side + x + across[corner]];
        const to = values[(y + down[next]) * side + x + across[next]];
        if (from > level === to > level || Number.isNaN(from + to)) continue;
        const share = (level - from) / (to - from);
        const at = (start, steps) =>
          (start + 0.5 + steps[corner] + share * (steps[next] - steps[corner])).toFixed(2);
        path += `${crossings++ % 2 ? "L" : "M"}${at(x, across)} ${at(y, down)}`;
      }
    }
  }
  return path;
}
