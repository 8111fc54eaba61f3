// Starts the viewer. viewer.py says what it is given, and viewer.html holds its controls.
import { $, $$ } from "./common.js";
import { controls } from "./controls.js";
import { defectTable } from "./defect_rows.js";
import { Pane } from "./pane.js";
import { Solid } from "./solid.js";
import {} from "./sorting.js";
import { refresh, reset, state, views } from "./state.js";
import { steer } from "./steering.js";
import { unpackAll } from "./voxels.js";

function showViewer(isShown) {
  $("#viewer").hidden = !isShown;
  $("#without-viewer").hidden = isShown;
}

const panes = $$(".slice").map((figure, axis) => new Pane(figure, axis));
const solids = $$("#pane-3d").map((figure) => new Solid(figure));
views.push(controls, defectTable, ...panes, ...solids);
panes.forEach(steer);
controls.listen();
defectTable.listen();
const resizing = new ResizeObserver(refresh);
for (const canvas of $$(".pane canvas")) resizing.observe(canvas);
reset();

showViewer(true);
try {
  await unpackAll();
} catch (failure) {
  showViewer(false); // an old browser keeps the still pictures
  throw failure;
}
state.isUnpacked = true;
$("#viewer").removeAttribute("aria-busy");
refresh();
