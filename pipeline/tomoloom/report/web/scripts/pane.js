// One slice: where its voxels lie on its canvas, and drawing them.
import { $, $$, clamp } from "./common.js";
import { drawFrame, drawOverlays } from "./overlays.js";
import { raster } from "./painting.js";
import { Pen } from "./pen.js";
import { LONGEST_SIDE, moveCursor, refresh, state } from "./state.js";
import { AXES, AXIS_NAMES, binOf, coordinate, finestAt, overview, pieces, shape, spans } from "./voxels.js";
import { stridesOf, unit, volume, voxel } from "./voxels.js";

const MOST_PIXELS_PER_BIN = 64;

export class Pane {
  /** `axis` is the one across the slice. */
  constructor(figure, axis) {
    this.axis = axis;
    [this.up, this.right] = AXES.filter((other) => other !== axis);
    this.canvas = $("canvas", figure);
    this.slider = $("input", figure);
    this.caption = $("output", figure);
    this.pen = new Pen(this.canvas);
    this.still = $$("#without-viewer img")[axis];
    this.still.onload = refresh;
    this.slider.oninput = () => this.goTo(this.slider.valueAsNumber);
  }

  get width() {
    return this.canvas.clientWidth;
  }

  get height() {
    return this.canvas.clientHeight;
  }

  /** Those that its slice is painted from, the finest last. */
  get pieces() {
    const { axis } = this;
    return pieces.filter((piece) => (piece.plane ?? axis) === axis && spans(piece, axis, state.cursor[axis]));
  }

  /** Sets, for each of the two axes, `size`, `scale` (pixels per voxel, signed) and `shift` (the pixel of index 0). */
  fit() {
    const { up, right } = this;
    this.size = { [right]: this.width, [up]: this.height };
    const showingAll = Math.min(...[up, right].map((axis) => this.size[axis] / (shape[axis] * voxel[axis])));
    const zoomed = (state.zoom * Math.min(this.width, this.height)) / LONGEST_SIDE;
    this.pixelsPerUnit = Math.max(showingAll, zoomed);
    this.scale = {};
    this.shift = {};
    for (const axis of [up, right]) {
      const pixelsPerVoxel = this.pixelsPerUnit * voxel[axis];
      const halfInSight = Math.min(this.size[axis] / pixelsPerVoxel, shape[axis]) / 2;
      const middle = clamp(state.center[axis], halfInSight - 0.5, shape[axis] - halfInSight - 0.5);
      const runsUp = axis === up && !volume.down[up];
      this.scale[axis] = runsUp ? -pixelsPerVoxel : pixelsPerVoxel;
      this.shift[axis] = this.size[axis] / 2 - middle * this.scale[axis];
    }
  }

  toPixel(axis, index) {
    return this.shift[axis] + index * this.scale[axis];
  }

  toIndex(axis, pixel) {
    return (pixel - this.shift[axis]) / this.scale[axis];
  }

  pixelOf(place) {
    return [this.right, this.up].map((axis) => this.toPixel(axis, place[axis]));
  }

  /** The place in this slice under a point of the canvas. It is not rounded to a voxel. */
  placeAt({ x, y }) {
    this.fit();
    const place = [...state.cursor];
    place[this.right] = this.toIndex(this.right, clamp(x, 0, this.width));
    place[this.up] = this.toIndex(this.up, clamp(y, 0, this.height));
    return place;
  }

  /** Pans, so that a place lies under a point of the canvas. */
  bring(place, { x, y }) {
    this.fit();
    const { up, right } = this;
    state.center = [...state.center];
    state.center[right] = place[right] - (x - this.width / 2) / this.scale[right];
    state.center[up] = place[up] - (y - this.height / 2) / this.scale[up];
    refresh();
  }

  keepInSight() {
    if (!this.width) return;
    this.fit();
    for (const axis of [this.up, this.right]) {
      const offCenter = Math.abs(this.toPixel(axis, state.cursor[axis]) - this.size[axis] / 2);
      const reach = this.size[axis] / 2 + Math.abs(this.scale[axis]);
      if (offCenter > reach) state.center = state.center.with(axis, state.cursor[axis]);
    }
  }

  goTo(index) {
    moveCursor(state.cursor.with(this.axis, index));
  }

  /** To the next slices that differ: in a reduced volume, each is several voxels on. */
  advance(count) {
    const solids = pieces.filter((piece) => piece.plane === null);
    const step = finestAt(state.cursor, solids).step[this.axis];
    this.goTo(state.cursor[this.axis] + count * step);
  }

  draw() {
    const { axis } = this;
    this.slider.value = state.cursor[axis];
    this.caption.value = `${AXIS_NAMES[axis]} = ${coordinate(axis, state.cursor)} ${unit}`;
    this.slider.setAttribute("aria-valuetext", this.caption.value);
    if (!this.width) return; // another view is shown
    this.fit();
    this.pen.clear();
    if (state.isUnpacked) this.pieces.forEach((piece) => this.drawPiece(piece));
    else this.drawStill();
    drawOverlays(this);
  }

  /** It stands in while the voxels are unpacked. */
  drawStill() {
    const [width, height] = [this.right, this.up].map((axis) => Math.abs(this.scale[axis]) * shape[axis]);
    const [x, y] = this.pixelOf(shape.map((size) => (size - 1) / 2));
    this.pen.context.drawImage(this.still, x - width / 2, y - height / 2, width, height);
  }

  drawPiece(piece) {
    const { axis, up, right } = this;
    const rows = this.inSight(piece, up);
    const columns = this.inSight(piece, right);
    if (rows.count <= 0 || columns.count <= 0) return;
    const offset = binOf(piece, axis, state.cursor[axis]) * stridesOf(piece)[axis];
    const picture = raster(piece, offset, rows, columns);

    const { context } = this.pen;
    context.save();
    context.translate(this.toPixel(right, columns.from - 0.5), this.toPixel(up, rows.from - 0.5));
    context.scale(this.scale[right], this.scale[up]);
    context.imageSmoothingQuality = "high";
    const source = [0, 0, columns.bins * columns.pixels, rows.bins * rows.pixels];
    context.drawImage(picture, ...source, 0, 0, columns.voxels, rows.voxels);
    context.restore();
    if (piece.plane === null && piece !== overview) drawFrame(this, piece);
  }

  /** The bins of a piece that are in sight along an axis, and how many pixels of a raster each gets. */
  inSight(piece, axis) {
    const step = piece.step[axis];
    const ends = [0, this.size[axis]].map((pixel) => binOf(piece, axis, this.toIndex(axis, pixel) + 0.5));
    const first = Math.max(Math.min(...ends), 0);
    const count = Math.min(Math.max(...ends) + 1, piece.shape[axis]) - first;
    const pixels = clamp(Math.round(Math.abs(this.scale[axis]) * step * devicePixelRatio), 1, MOST_PIXELS_PER_BIN);
    const from = piece.start[axis] + first * step;
    const voxels = Math.min(count * step, piece.stop[axis] - from); // the last bin may be cut short
    return { first, count, pixels, from, voxels, bins: voxels / step, stride: stridesOf(piece)[axis] };
  }
}
