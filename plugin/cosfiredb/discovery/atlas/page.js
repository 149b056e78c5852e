// Draws the atlas in the body's data-atlas. Every map shows the same part of the plane.
const atlas = JSON.parse(document.body.dataset.atlas);
const byId = (id) => document.getElementById(id);
const colours = new Map(atlas.groups.map((group) => [group.number, group.colour]));
const WHOLE = { x: 0.5, y: 0.5, zoom: 1 };
const TILE = 46;
const images = new Map();
let view = { ...WHOLE };
let chosen = null;
let pointed = null;
let isDue = false;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const scale = (canvas) => Math.min(canvas.clientWidth, canvas.clientHeight) * view.zoom;

function projection(canvas) {
  const [size, across, down] = [scale(canvas), canvas.clientWidth / 2, canvas.clientHeight / 2];
  return (x, y) => [across + (x - view.x) * size, down - (y - view.y) * size];
}

function imageOf(row) {
  if (!images.has(row)) images.set(row, element("img", { src: atlas.pictures[row], onload: redraw }));
  return images.get(row);
}

function draw({ canvas, rows, name, tiles }) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  const project = projection(canvas);
  const dot = Math.min(Math.max((160 * view.zoom) / Math.sqrt(rows.length), 1.5), 6);
  const isShown = (row) => chosen === null || atlas.group[row] === chosen;
  pen.scale(devicePixelRatio, devicePixelRatio);
  tiles.length = 0;
  for (const row of rows) {
    const [x, y] = project(atlas.x[row], atlas.y[row]);
    if (x < 0 || y < 0 || x > width || y > height) continue;
    pen.globalAlpha = isShown(row) ? 0.9 : 0.15;
    pen.fillStyle = colours.get(atlas.group[row]);
    pen.fillRect(x - dot / 2, y - dot / 2, dot, dot);
    const isClear = (tile) => Math.max(Math.abs(tile.x - x), Math.abs(tile.y - y)) > TILE + 6;
    if (byId("pictures").checked && atlas.pictures[row] && isShown(row) && tiles.every(isClear)) {
      tiles.push({ row, x, y });
    }
  }
  pen.globalAlpha = 1;
  const drawPicture = (row, x, y, side) => {
    pen.strokeStyle = colours.get(atlas.group[row]);
    if (atlas.pictures[row]) pen.drawImage(imageOf(row), x, y, side, side);
    pen.strokeRect(x, y, side, side);
  };
  for (const { row, x, y } of tiles) drawPicture(row, x - TILE / 2, y - TILE / 2, TILE);
  Object.assign(pen, { font: "bold 13px system-ui", textAlign: "center", textBaseline: "middle" });
  for (const group of atlas.groups) {
    const [x, y] = project(group.x, group.y);
    pen.fillStyle = group.colour;
    pen.fillRect(x - 12, y - 9, 24, 18);
    pen.fillStyle = "#000";
    pen.fillText(group.number, x, y + 1);
  }
  Object.assign(pen, { fillStyle: "#fff", textAlign: "left" });
  pen.fillText(name, 10, 16);
  if (atlas.pictures[pointed] && rows.includes(pointed)) drawPicture(pointed, 8, height - 168, 160);
}

function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    maps.forEach(draw);
  });
}

function rowAt({ canvas, rows, tiles }, { offsetX, offsetY }) {
  const apart = (x, y) => Math.max(Math.abs(x - offsetX), Math.abs(y - offsetY));
  const tile = tiles.find(({ x, y }) => apart(x, y) <= TILE / 2);
  if (tile) return tile.row;
  const project = projection(canvas);
  let [best, least] = [null, 10];
  for (const row of rows) {
    const distance = apart(...project(atlas.x[row], atlas.y[row]));
    if (distance < least) [best, least] = [row, distance];
  }
  return best;
}

function point(row) {
  if (row === null || row === pointed) return;
  pointed = row;
  const sky = atlas.ra[row] === null ? "" : ` · RA ${atlas.ra[row]}°, Dec ${atlas.dec[row]}°`;
  byId("source").textContent = `${atlas.id[row]} · group ${atlas.group[row]}${sky}`;
  redraw();
}

function choose(number) {
  chosen = number === chosen ? null : number;
  for (const [own, section] of sections) {
    section.classList.toggle("chosen", own === chosen);
    section.firstChild.ariaPressed = own === chosen;
  }
  sections.get(chosen)?.scrollIntoView({ block: "nearest" });
  redraw();
}

function makeMap(name, panel) {
  const canvas = element("canvas", { role: "img", ariaLabel: `Map of shapes ${name}` });
  const rows = [...atlas.id.keys()].filter((row) => atlas.panel[row] === panel);
  const map = { canvas, rows, name, tiles: [] };
  let dragged = 0;
  canvas.onpointerdown = () => (dragged = 0);
  canvas.onpointermove = (event) => {
    if (!event.buttons) return point(rowAt(map, event));
    dragged += Math.hypot(event.movementX, event.movementY);
    view.x -= event.movementX / scale(canvas);
    view.y += event.movementY / scale(canvas);
    redraw();
  };
  canvas.onclick = (event) => {
    if (dragged > 4) return;
    const row = rowAt(map, event);
    point(row);
    choose(row === null ? null : atlas.group[row]);
  };
  canvas.ondblclick = () => {
    view = { ...WHOLE };
    choose(null);
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    const before = scale(canvas);
    view.zoom = Math.min(Math.max(view.zoom * Math.exp(-event.deltaY / 400), 0.5), 500);
    const shift = 1 / before - 1 / scale(canvas);
    view.x += (event.offsetX - canvas.clientWidth / 2) * shift;
    view.y -= (event.offsetY - canvas.clientHeight / 2) * shift;
    redraw();
  };
  byId("maps").append(canvas);
  return map;
}

const quoted = (word) => (/^[\w.+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function makeSection(group) {
  const name = element("b", { style: `color: ${group.colour}` }, `Group ${group.number}`);
  const members = group.typical.map((row) => {
    const [src, title] = [atlas.pictures[row], atlas.id[row]];
    const member = src ? element("img", { src, title, alt: title }) : element("span", {}, title);
    member.onpointerenter = () => point(row);
    return member;
  });
  const file = quoted(decodeURIComponent(location.pathname.split("/").pop()));
  const words = `${quoted(atlas.database)} --atlas ${file} --group ${group.number}`;
  const section = element(
    "section",
    {},
    element("button", { onclick: () => choose(group.number) }, name, group.size),
    element("div", { className: "typical" }, ...members),
    element("code", {}, `cosfiredb search ${words}`),
    element("code", {}, `cosfiredb atlas ${words} --project group-${group.number}`),
  );
  byId("groups").append(section);
  return [group.number, section];
}

const maps = atlas.panels.map(makeMap);
const sections = new Map(atlas.groups.map(makeSection));
if (atlas.id.length < atlas.total) {
  byId("drawn").textContent = `${atlas.id.length.toLocaleString("en")} sources are drawn.`;
}
byId("pictures").onchange = window.onresize = redraw;
redraw();
