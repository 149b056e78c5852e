// Panning and zooming by mouse, touch and keyboard, for any chart.

import { ARROWS } from "./card.js";

const KEY_STEP_PX = 40;
const ZOOM_KEYS = { "+": 2, "=": 2, "-": 0.5 };
const SLACK_PX = 4;

/** Call `move(from, to, factor)`: the point at `from` goes to `to`, in the window's pixels. */
export function onGestures(element, move) {
  const pointers = new Map();
  const at = (event) => [event.clientX, event.clientY];
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const middle = (a, b) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];

  element.addEventListener("pointerdown", (event) => pointers.set(event.pointerId, at(event)));
  for (const type of ["pointerup", "pointercancel", "pointerleave"]) {
    element.addEventListener(type, (event) => pointers.delete(event.pointerId));
  }
  element.addEventListener("pointermove", (event) => {
    const [from, to] = [pointers.get(event.pointerId), at(event)];
    // A click that slips by a pixel is still a click.
    if (!from || (!element.hasPointerCapture(event.pointerId) && apart(from, to) < SLACK_PX))
      return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, to);
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other)
      move(middle(from, other), middle(to, other), apart(to, other) / (apart(from, other) || 1));
    else move(from, to, 1);
  });
  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    move(at(event), at(event), 2 ** (-event.deltaY / 200));
  });
  element.addEventListener("dblclick", (event) => move(at(event), at(event), 2));
  element.addEventListener("keydown", (event) => {
    if (
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      !(ARROWS[event.key] ?? ZOOM_KEYS[event.key])
    )
      return;
    event.preventDefault();
    event.stopPropagation();
    const box = element.getBoundingClientRect();
    const centre = middle([box.left, box.top], [box.right, box.bottom]);
    const from = centre.map(
      (value, axis) => value + KEY_STEP_PX * (ARROWS[event.key]?.[axis] ?? 0),
    );
    move(from, centre, ZOOM_KEYS[event.key] ?? 1);
  });
}
