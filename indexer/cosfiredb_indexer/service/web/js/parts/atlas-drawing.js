// Drawing the atlas's map: density, points, pictures, the groups' numbers and the pick.

const CELL_PX = 80;
const TILE_PX = 46;
const LABEL_PX = 11;
const FADED = 0.2;

/** Choose the point nearest the middle of each cell, in a grid that stays put under a pan. */
export function onePerCell(points, { span }, width) {
  const cell = 2 ** (Math.round(2 * Math.log2((span * CELL_PX) / width)) / 2);
  const offCentre = ({ x, y }) => Math.hypot(((x / cell) % 1) - 0.5, ((y / cell) % 1) - 0.5);
  const [chosen, clear] = [[], ((TILE_PX + 6) * span) / width];
  const best = new Map();
  for (const point of points.toSorted((a, b) => offCentre(b) - offCentre(a))) {
    best.set(`${Math.floor(point.x / cell)} ${Math.floor(point.y / cell)}`, point);
  }
  for (const point of best.values()) {
    const covers = ({ x, y }) => Math.abs(x - point.x) < clear && Math.abs(y - point.y) < clear;
    if (!chosen.some(covers)) chosen.push(point);
  }
  return chosen;
}

/** A glow whose brightness is the logarithm of the counts. */
function glowOf(density) {
  const [bins, counts] = [density.length, density.toReversed().flat()];
  const [image, most] = [new ImageData(bins, bins), Math.log1p(Math.max(...counts))];
  counts.forEach((n, at) => image.data.set([130, 145, 200, (170 * Math.log1p(n)) / most], 4 * at));
  const canvas = new OffscreenCanvas(bins, bins);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const isWithin = ({ x, y }, [left, right, bottom, top]) =>
  x >= left && x <= right && y >= bottom && y <= top;

/** Return what can be clicked, from the back to the front, each `at` a place with a `radius`. */
export function drawMap(canvas, { view, groups, layers, tiles, group, region }) {
  const [side, context] = [canvas.clientWidth, canvas.getContext("2d")];
  const pixels = Math.round(side * devicePixelRatio);
  if (canvas.width !== pixels || canvas.height !== pixels) canvas.width = canvas.height = pixels;
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  const scale = side / view.span;
  const place = ({ x, y }) => [side / 2 + (x - view.x) * scale, side / 2 - (y - view.y) * scale];
  const boxOf = ([x, right, bottom, y]) => [
    ...place({ x, y }),
    (right - x) * scale,
    (y - bottom) * scale,
  ];
  const colours = new Map(groups.map(({ group, colour }) => [group, colour]));
  const targets = [];

  function drawEach(things, radius, draw) {
    for (const thing of things) {
      const at = place(thing);
      if (at.some((value) => value < -radius || value > side + radius)) continue;
      context.globalAlpha = group && thing.group !== group ? FADED : 1;
      context.fillStyle = colours.get(thing.group);
      draw(...at, thing);
      targets.push({ at, radius, group: thing.group, source: thing.source });
    }
  }

  const [first, latest] = layers;
  if (latest) {
    if (latest.density) {
      context.drawImage((latest.glow ??= glowOf(latest.density)), ...boxOf(latest.region));
    }
    const around = first.points.filter((point) => !isWithin(point, latest.region));
    const dot = latest.points.length < 400 ? 5 : 3;
    drawEach([...around, ...latest.points], dot / 2, (x, y) =>
      context.fillRect(x - dot / 2, y - dot / 2, dot, dot),
    );
  }
  drawEach(tiles, TILE_PX / 2, (x, y, { image }) => {
    const [left, top] = [x - TILE_PX / 2, y - TILE_PX / 2];
    context.fillRect(left - 1, top - 1, TILE_PX + 2, TILE_PX + 2);
    context.drawImage(image, left, top, TILE_PX, TILE_PX);
  });
  Object.assign(context, { font: "600 12px sans-serif", textAlign: "center", lineWidth: 2 });
  const filled = groups.filter(({ count }) => count);
  drawEach(filled, LABEL_PX, (x, y, { group }) => {
    context.globalAlpha = 1;
    context.beginPath();
    context.arc(x, y, LABEL_PX, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
    context.fillStyle = "#000";
    context.fillText(group, x, y + 4);
  });
  Object.assign(context, { globalAlpha: 1, strokeStyle: "#fff" });
  if (region) context.strokeRect(...boxOf(region));
  return targets;
}
