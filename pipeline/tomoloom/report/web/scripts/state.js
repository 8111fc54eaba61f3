// What all views share, and the ways to change it. Every change ends in `refresh`.
import { $, clamp } from "./common.js";
import { AXES, defects, shape, volume, voxel } from "./voxels.js";

// These are plain choices.
const FEWEST_VOXELS_ACROSS = 12;
const NARROWEST_WINDOW = 1 / 1000; // of the opening one, which has about as many gray levels
const VIEW_PER_DEFECT = 6; // times its length
const VOXELS_AROUND_DEFECT = 64;

const shownAxes = shape[0] > 2 ? AXES : AXES.slice(1);
export const LONGEST_SIDE = Math.max(...shownAxes.map((axis) => shape[axis] * voxel[axis]));
export const MOST_ZOOM = Math.max(LONGEST_SIDE / (FEWEST_VOXELS_ACROSS * Math.min(voxel[1], voxel[2])), 1);

export const state = {
  isUnpacked: false,
  shown: "image",
  cursor: volume.point,
  center: volume.point, // of the zoomed slices
  zoom: 1,
  chosen: null, // a defect
  ruler: null, // the axis across its slice, and the places `from` and `to`
  windows: {}, // the level and the width, for each layer
};

/** Each may have `draw`, `reset`, and `keepInSight` for the cursor. */
export const views = [];

let nextFrame;
export function refresh() {
  cancelAnimationFrame(nextFrame);
  nextFrame = requestAnimationFrame(() => {
    state.shown = $("[name=shown]:checked")?.value ?? "image";
    for (const view of views) view.draw();
  });
}

/** The truth is seen through the image's window. */
export const windowing = () => state.windows[state.shown === "truth" ? "image" : state.shown];

export function setWindowing(changes) {
  const [low, high] = volume.shown[state.shown].window;
  if (Object.values(changes).every(Number.isFinite)) Object.assign(windowing(), changes);
  windowing().width = Math.max(windowing().width, NARROWEST_WINDOW * (high - low));
  refresh();
}

export function moveCursor(place) {
  state.cursor = AXES.map((axis) => clamp(Math.round(place[axis]), 0, shape[axis] - 1));
  for (const view of views) view.keepInSight?.();
  refresh();
}

export function zoomTo(zoom, center = state.cursor) {
  state.zoom = clamp(zoom, 1, MOST_ZOOM);
  state.center = [...center];
  refresh();
}

export function showDefect(defect) {
  state.chosen = defect;
  moveCursor(defect.center);
  zoomTo(LONGEST_SIDE / Math.max(VIEW_PER_DEFECT * defect.length, VOXELS_AROUND_DEFECT * voxel[2]));
}

export function reset() {
  for (const [name, { window: [low, high] }] of Object.entries(volume.shown)) {
    state.windows[name] = { level: (low + high) / 2, width: high - low };
  }
  state.cursor = volume.point;
  state.chosen = defects[0] ?? null;
  state.ruler = null;
  for (const view of views) view.reset?.();
  zoomTo(1);
}
