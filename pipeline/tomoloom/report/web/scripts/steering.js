// What the mouse, the fingers and the keys do in a slice.
import { isOn } from "./common.js";
import { hasControlKey, watchGestures, zoomOfKey, zoomOfWheel } from "./gestures.js";
import { showReadout } from "./readout.js";
import { moveCursor, refresh, setWindowing, state, windowing, zoomTo } from "./state.js";
import { shape } from "./voxels.js";

const RIGHT_BUTTON = 2;
const MIDDLE_BUTTON = 4;
// How far a drag goes to shift the level by a window, and to widen the window e-fold. These are plain choices.
const PIXELS_PER_WINDOW = 300;
const PIXELS_PER_E_FOLD = 200;
const SLICES_BY_KEY = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 };

/** What a drag does. */
function toolOf(event) {
  if (event.buttons & RIGHT_BUTTON || hasControlKey(event)) return "window";
  if (event.buttons & MIDDLE_BUTTON || event.shiftKey) return "pan";
  if (isOn("ruler")) return "ruler";
  return event.pointerType === "touch" ? "pan" : "crosshair";
}

function dragIn(pane, { start, from, to }, event) {
  const tool = toolOf(event);
  if (tool === "window") {
    const { level, width } = windowing();
    setWindowing({
      level: level - ((to.y - from.y) * width) / PIXELS_PER_WINDOW,
      width: width * Math.exp((to.x - from.x) / PIXELS_PER_E_FOLD),
    });
  } else if (tool === "pan") {
    pane.bring(pane.placeAt(from), to);
  } else if (tool === "ruler") {
    state.ruler = { axis: pane.axis, from: pane.placeAt(start), to: pane.placeAt(to) };
    refresh();
  } else {
    moveCursor(pane.placeAt(to));
  }
}

function turnWheelIn(pane, event) {
  if (hasControlKey(event)) zoomTo(state.zoom * zoomOfWheel(event));
  else if (shape[pane.axis] > 1 && event.deltaY) pane.advance(-Math.sign(event.deltaY));
  else return;
  event.preventDefault();
}

function pressKeyIn(pane, event) {
  if (hasControlKey(event) || event.altKey) return;
  if (event.key in SLICES_BY_KEY) pane.advance(SLICES_BY_KEY[event.key]);
  else if (zoomOfKey(event)) zoomTo(state.zoom * zoomOfKey(event));
  else return;
  event.preventDefault();
}

export function steer(pane) {
  let pinched; // the place that stays between the fingers
  watchGestures(pane.canvas, {
    press(point, event) {
      if (toolOf(event) === "crosshair") moveCursor(pane.placeAt(point));
    },
    tap(point, event) {
      // A finger that comes down may only mean to scroll, so it counts when it lifts.
      if (event.pointerType === "touch" && !isOn("ruler")) moveCursor(pane.placeAt(point));
    },
    drag: (points, event) => dragIn(pane, points, event),
    pinch({ ratio, from, to, isFirst }) {
      if (isFirst) pinched = pane.placeAt(from);
      zoomTo(state.zoom * ratio, pinched);
      pane.bring(pinched, to);
    },
    hover: (point) => showReadout(pane.placeAt(point).map(Math.round), pane.pieces),
  });
  pane.canvas.onpointerleave = () => showReadout();
  pane.canvas.onwheel = (event) => turnWheelIn(pane, event);
  pane.canvas.onkeydown = (event) => pressKeyIn(pane, event);
}
