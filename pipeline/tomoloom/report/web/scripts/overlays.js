// What is drawn over a slice. Each function takes the pane.
import { isOn, roundBelow, withDigits } from "./common.js";
import { circle, TAG_HEIGHT } from "./pen.js";
import { state } from "./state.js";
import { AXES, AXIS_NAMES, defects, finestAt, parts, unit, volume, voxel } from "./voxels.js";

const CROSSHAIR_GAP = 16;
const RING_PER_LENGTH = 0.575; // a little over a half, so that it hides no part of the defect
const RING_MARGIN = 4;
const MOST_RINGS = 15; // beside those that break a rule; more would hide a porous sample
const RULER_COLOR = "#ffffff";

export function drawOverlays(pane) {
  if (isOn("crosshair")) drawCrosshair(pane);
  drawRings(pane);
  if (pane.axis === 0) drawPartNumbers(pane);
  drawRuler(pane);
  drawDirections(pane);
  drawScaleBar(pane);
}

/** Without it, the noise of a sharp patch could pass for a feature of the part. */
export function drawFrame(pane, piece) {
  const [left, bottom] = pane.pixelOf(piece.start.map((index) => index - 0.5));
  const [right, top] = pane.pixelOf(piece.stop.map((index) => index - 0.5));
  pane.pen.stroke(new Path2D(`M${left} ${bottom}H${right}V${top}H${left}Z`), "#8888", 1);
}

/** It leaves a gap, so as not to hide what it points at. */
function drawCrosshair(pane) {
  const [x, y] = pane.pixelOf(state.cursor);
  const across = `M0 ${y}H${x - CROSSHAIR_GAP}M${x + CROSSHAIR_GAP} ${y}H${pane.width}`;
  const down = `M${x} 0V${y - CROSSHAIR_GAP}M${x} ${y + CROSSHAIR_GAP}V${pane.height}`;
  pane.pen.stroke(new Path2D(across + down), "#3d9bff99", 1);
}

function drawRings(pane) {
  const { axis } = pane;
  const thickness = finestAt(state.cursor, pane.pieces).step[axis] * voxel[axis];
  const isCut = (defect) => {
    const distance = Math.abs(defect.center[axis] - state.cursor[axis]) * voxel[axis];
    return distance <= (defect.length + thickness) / 2;
  };
  const radiusOf = (defect) => RING_PER_LENGTH * defect.length * pane.pixelsPerUnit + RING_MARGIN;
  const isInSight = (defect) => {
    const [x, y] = pane.pixelOf(defect.center);
    const radius = radiusOf(defect);
    return x > -radius && x < pane.width + radius && y > -radius && y < pane.height + radius;
  };
  const inSight = isOn("rings") ? defects.filter(isCut).filter(isInSight) : [];
  const ringed = inSight.filter((defect, rank) => rank < MOST_RINGS || defect.verdict);
  for (const defect of ringed.reverse()) pane.pen.ring(defect, ...pane.pixelOf(defect.center), radiusOf(defect));
  if (state.chosen && isCut(state.chosen)) {
    pane.pen.ringChosen(...pane.pixelOf(state.chosen.center), radiusOf(state.chosen));
  }
}

function drawPartNumbers(pane) {
  parts.forEach(({ center, radius }, index) => {
    pane.pen.namePart(index, ...pane.pixelOf(center), radius * pane.pixelsPerUnit);
  });
}

export function rulerText() {
  const { from, to } = state.ruler;
  const length = Math.hypot(...AXES.map((axis) => (to[axis] - from[axis]) * voxel[axis]));
  return `${withDigits(length, 3)} ${unit}`;
}

function drawRuler(pane) {
  const { ruler } = state;
  if (ruler?.axis !== pane.axis || ruler.from[pane.axis] !== state.cursor[pane.axis]) return;
  const from = pane.pixelOf(ruler.from);
  const to = pane.pixelOf(ruler.to);
  for (const path of [new Path2D(`M${from}L${to}`), circle(...from, 3), circle(...to, 3)]) {
    pane.pen.strokeOverShadow(path, RULER_COLOR, 1.5);
  }
  // It stands above the line, where no finger covers it.
  const top = Math.min(from[1], to[1]) - TAG_HEIGHT - 8;
  pane.pen.tag(rulerText(), (from[0] + to[0]) / 2 - 25, Math.max(top, 0));
}

function drawDirections({ pen, right, up }) {
  const arrow = volume.down[up] ? "↓" : "↑";
  pen.tag(`${AXIS_NAMES[right]} →  ${AXIS_NAMES[up]} ${arrow}`, 4, 4);
}

function drawScaleBar({ pen, width, height, pixelsPerUnit }) {
  const length = roundBelow(width / 4 / pixelsPerUnit);
  const pixels = length * pixelsPerUnit;
  pen.tag(`${length} ${unit}`, 4, height - 29, { height: 25, leastWidth: pixels });
  pen.context.fillRect(9, height - 11, pixels, 3);
}
