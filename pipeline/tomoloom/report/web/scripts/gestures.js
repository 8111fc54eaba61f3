// Turns the events of a mouse, a pen or fingers into presses, taps, drags and pinches. Points are on the canvas.
import { clamp } from "./common.js";

const TAP_PIXELS = 8; // a finger that moves less has tapped
const WHEEL_PER_E_FOLD = 100;
const MOST_WHEEL = 25; // a mouse's notch is far larger than a step on a touch pad

const distance = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
const between = (one, other) => ({ x: (one.x + other.x) / 2, y: (one.y + other.y) / 2 });

export const zoomOfWheel = (event) => Math.exp(-clamp(event.deltaY, -MOST_WHEEL, MOST_WHEEL) / WHEEL_PER_E_FOLD);
export const zoomOfKey = (event) => ({ "+": 1.5, "=": 1.5, "-": 1 / 1.5 })[event.key];
export const hasControlKey = (event) => event.ctrlKey || event.metaKey;

/** `on` may have press(point, event), tap(point, event), drag({start, from, to}, event), pinch and hover(point). */
export function watchGestures(canvas, on) {
  const pointers = new Map();
  let start = null; // there is none once a second finger has come
  let hasMoved = false;

  function pointOf(event) {
    const box = canvas.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  }

  canvas.oncontextmenu = (event) => event.preventDefault();

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pointOf(event));
    start = pointers.size === 1 ? pointOf(event) : null;
    hasMoved = false;
    if (start) on.press?.(start, event);
  };

  canvas.onpointermove = (event) => {
    const from = pointers.get(event.pointerId);
    const to = pointOf(event);
    if (!from) return on.hover?.(to);
    const [, other] = [...pointers].find(([id]) => id !== event.pointerId) ?? [];
    pointers.set(event.pointerId, to);
    if (other) {
      const ratio = distance(to, other) / distance(from, other);
      const isFirst = !hasMoved;
      if (Number.isFinite(ratio)) on.pinch({ ratio, from: between(from, other), to: between(to, other), isFirst });
      hasMoved = true;
    } else if (start) {
      hasMoved ||= distance(start, to) > TAP_PIXELS;
      on.drag({ start, from, to }, event);
    }
  };

  canvas.onpointerup = (event) => {
    if (start && !hasMoved && pointers.has(event.pointerId)) on.tap(start, event);
    pointers.delete(event.pointerId);
  };

  canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
}
