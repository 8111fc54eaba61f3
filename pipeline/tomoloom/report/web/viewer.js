// The slice viewer. viewer.py says what it is given, and viewer.html holds its controls.
// Places are voxel indices [z, y, x]: voxel i reaches from i - 0.5 to i + 0.5.

const $ = (selector, within = document) => within.querySelector(selector);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const isOn = (id) => $(`#${id}`)?.checked;
const isUnpacked = () => !$("#viewer").hasAttribute("aria-busy");
const short = (value, digits = 4) => String(Number(value.toPrecision(digits)));
const pixel = ([red, green, blue]) => (255 << 24) | (blue << 16) | (green << 8) | red;
const mix = (from, to, share) => from.map((part, index) => Math.round(part + share * (to[index] - part)));

const volume = JSON.parse($("#volume").textContent);
const { shape, voxel, pieces, scales, colors, defects, unit } = volume;
const [overview] = pieces;
const AXES = [0, 1, 2];
const NO_NUMBER = [96, 0, 96];
const LONGEST_SIDE = Math.max(...AXES.slice(shape[0] > 2 ? 0 : 1).map((axis) => shape[axis] * voxel[axis]));
const MOST_ZOOM = Math.max(LONGEST_SIDE / (12 * Math.min(voxel[1], voxel[2])), 1);
const state = {};

// ---- The voxels

/** Undoes `packed` of packing.py. */
async function unpack(text) {
  const characters = atob(text);
  const deflated = new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index));
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const codes = new Uint16Array(bytes.length / 2);
  for (let index = 0, code = 0; index < codes.length; index++) {
    code = codes[index] = (code + bytes[index] + 256 * bytes[codes.length + index] - 128) & 0xffff;
  }
  return codes;
}

const spans = (piece, axis, index) => piece.start[axis] <= index && index < piece.stop[axis];
const binOf = (piece, axis, index) => Math.floor((index - piece.start[axis]) / piece.step[axis]);
const stridesOf = (piece) => [piece.shape[1] * piece.shape[2], piece.shape[2], 1];
const binSize = (piece) => piece.step[0] * piece.step[1] * piece.step[2];

const finestAt = (place, among) => among.findLast((piece) => AXES.every((axis) => spans(piece, axis, place[axis])));

/** A function from a bin's offset in the piece to its value. */
function reader(piece, name) {
  if (name === "error") {
    const [image, truth] = [reader(piece, "image"), reader(piece, "truth")];
    return (at) => image(at) - truth(at);
  }
  const [codes, { zero, step }] = [piece.layers[name], scales[name]];
  return (at) => (codes[at] ? zero + step * codes[at] : NaN);
}

/** A function from a bin's offset in the piece to its color. */
function painter(piece) {
  const { ramp } = volume.shown[state.shown];
  const shades = Array.from({ length: 257 }, (_, shade) => {
    const along = (shade / 255) * (ramp.length - 1);
    const stop = Math.min(Math.floor(along), ramp.length - 2);
    return shade > 255 ? NO_NUMBER : mix(ramp[stop], ramp[stop + 1], along - stop);
  });
  const palettes = [shades, ...colors.map((color) => shades.map((shade) => mix(shade, color, 0.3)))];
  const [plain, ...tinted] = palettes.map((palette) => Int32Array.from(palette, pixel));
  const [read, { level, width }] = [reader(piece, state.shown), windowing()];
  const regions = isOn("regions") && piece.layers.regions;
  return (at) => {
    const shade = Math.round(clamp((read(at) - level) / width + 0.5, 0, 1) * 255);
    const region = regions && highest(regions[at]);
    return (region ? tinted[region % colors.length] : plain)[Number.isNaN(shade) ? 256 : shade];
  };
}

const lowest = (code) => code & 255;
const highest = (code) => (code & 255) + (code >> 8);

// ---- One slice

class Pane {
  constructor(figure, axis) {
    this.axis = axis;
    [this.up, this.right] = AXES.filter((other) => other !== axis);
    [this.canvas, this.slider, this.caption] = ["canvas", "input", "output"].map((tag) => $(tag, figure));
    this.context = this.canvas.getContext("2d");
    this.still = document.querySelectorAll("#without-viewer img")[axis];
    this.still.onload = refresh;
    this.slider.oninput = () => this.goTo(this.slider.valueAsNumber);
    $("button", figure).onclick = ({ target }) => target.setAttribute("aria-pressed", target.ariaPressed !== "true");
    this.listen();
    new ResizeObserver(refresh).observe(this.canvas);
  }

  /** Those that its slice is painted from, the finest last. */
  get pieces() {
    const { axis } = this;
    return pieces.filter((piece) => (piece.plane ?? axis) === axis && spans(piece, axis, state.cursor[axis]));
  }

  /** Sets, for each of the two axes, `scale` (pixels per voxel, signed) and `shift` (the pixel of index 0). */
  fit() {
    const { canvas, up, right } = this;
    this.size = { [right]: canvas.clientWidth, [up]: canvas.clientHeight };
    const fitting = Math.min(...[up, right].map((axis) => this.size[axis] / (shape[axis] * voxel[axis])));
    const perUnit = Math.max(fitting, (state.zoom * Math.min(this.size[up], this.size[right])) / LONGEST_SIDE);
    [this.scale, this.shift] = [{}, {}];
    for (const axis of [up, right]) {
      const half = Math.min(this.size[axis] / (perUnit * voxel[axis]), shape[axis]) / 2;
      const middle = clamp(state.center[axis], half - 0.5, shape[axis] - half - 0.5);
      this.scale[axis] = perUnit * voxel[axis] * (axis === up && !volume.down[up] ? -1 : 1);
      this.shift[axis] = this.size[axis] / 2 - middle * this.scale[axis];
    }
    this.perUnit = perUnit;
  }

  toPixel = (axis, index) => this.shift[axis] + index * this.scale[axis];
  toIndex = (axis, at) => (at - this.shift[axis]) / this.scale[axis];

  placeAt({ offsetX, offsetY }) {
    const index = (axis, at) => Math.round(this.toIndex(axis, clamp(at, 0, this.size[axis])));
    return state.cursor.with(this.right, index(this.right, offsetX)).with(this.up, index(this.up, offsetY));
  }

  draw() {
    const { canvas, context, axis } = this;
    this.fit();
    [canvas.width, canvas.height] = [this.right, this.up].map((side) => Math.round(this.size[side] * devicePixelRatio));
    context.scale(devicePixelRatio, devicePixelRatio);
    if (isUnpacked()) this.pieces.forEach((piece) => this.drawPiece(piece));
    else this.drawStill();
    if (isOn("crosshair")) this.drawCrosshair();
    this.drawRings();
    this.drawScale();
    this.slider.value = state.cursor[axis];
    this.slider.ariaValueText = this.caption.value = `${"zyx"[axis]} = ${coordinate(axis, state.cursor)} ${unit}`;
  }

  /** It stands in while the voxels are unpacked. */
  drawStill() {
    const [width, height] = [this.right, this.up].map((axis) => Math.abs(this.scale[axis]) * shape[axis]);
    const [x, y] = [this.right, this.up].map((axis) => this.toPixel(axis, (shape[axis] - 1) / 2));
    this.context.drawImage(this.still, x - width / 2, y - height / 2, width, height);
  }

  /** The bins of a piece that are in sight along an axis, and how many pixels of a raster each gets. */
  visible(piece, axis) {
    const ends = [0, this.size[axis]].map((at) => binOf(piece, axis, this.toIndex(axis, at) + 0.5));
    const first = Math.max(Math.min(...ends), 0);
    const count = Math.min(Math.max(...ends) + 1, piece.shape[axis]) - first;
    const pixels = clamp(Math.round(Math.abs(this.scale[axis]) * piece.step[axis] * devicePixelRatio), 1, 64);
    const from = piece.start[axis] + first * piece.step[axis];
    const voxels = Math.min(count * piece.step[axis], piece.stop[axis] - from); // the last bin may be cut short
    return { first, count, pixels, from, voxels, stride: stridesOf(piece)[axis], bins: voxels / piece.step[axis] };
  }

  drawPiece(piece) {
    const { context, axis, up, right } = this;
    const [rows, columns] = [this.visible(piece, up), this.visible(piece, right)];
    if (rows.count <= 0 || columns.count <= 0) return;
    const offset = binOf(piece, axis, state.cursor[axis]) * stridesOf(piece)[axis];
    context.save();
    context.translate(this.toPixel(right, columns.from - 0.5), this.toPixel(up, rows.from - 0.5));
    context.scale(this.scale[right], this.scale[up]);
    context.imageSmoothingQuality = "high";
    const source = [0, 0, columns.bins * columns.pixels, rows.bins * rows.pixels];
    context.drawImage(raster(piece, offset, rows, columns), ...source, 0, 0, columns.voxels, rows.voxels);
    context.restore();
    if (piece.plane === null && piece !== overview) this.drawFrame(piece);
  }

  /** Without it, the noise of a sharp patch could pass for a feature of the part. */
  drawFrame({ start, stop }) {
    const [left, right] = [start, stop].map((corner) => this.toPixel(this.right, corner[this.right] - 0.5));
    const [bottom, top] = [start, stop].map((corner) => this.toPixel(this.up, corner[this.up] - 0.5));
    this.stroke(new Path2D(`M${left} ${bottom}H${right}V${top}H${left}Z`), "#8888", 1);
  }

  /** It leaves a gap, so as not to hide what it points at. */
  drawCrosshair() {
    const [x, y] = [this.right, this.up].map((axis) => this.toPixel(axis, state.cursor[axis]));
    const [width, height, gap] = [this.size[this.right], this.size[this.up], 16];
    const lines = `M0 ${y}H${x - gap}M${x + gap} ${y}H${width}M${x} 0V${y - gap}M${x} ${y + gap}V${height}`;
    this.stroke(new Path2D(lines), "#3d9bffb0", 1);
  }

  drawRings() {
    const { axis, up, right } = this;
    const thickness = finestAt(state.cursor, this.pieces).step[axis] * voxel[axis];
    defects.forEach((defect, number) => {
      const [isChosen, radius] = [number === state.chosen, defect[3] / 2];
      const distance = Math.abs(defect[axis] - state.cursor[axis]) * voxel[axis];
      if (!(isChosen || isOn("rings")) || distance > radius + thickness / 2) return;
      const [ring, center] = [new Path2D(), [right, up].map((side) => this.toPixel(side, defect[side]))];
      ring.arc(...center, 1.15 * radius * this.perUnit + (isChosen ? 8 : 4), 0, 2 * Math.PI);
      this.stroke(ring, "#0008", isChosen ? 4 : 2.5);
      this.stroke(ring, isChosen ? "#ffd400" : "#ff9100", isChosen ? 2 : 1.25);
    });
  }

  drawScale() {
    const { context, up, right } = this;
    const [width, height] = [this.size[right], this.size[up]];
    const decade = 10 ** Math.floor(Math.log10(width / 4 / this.perUnit));
    const length = decade * ([5, 2].find((times) => times * decade * this.perUnit <= width / 4) ?? 1);
    const label = (text, top, boxHeight, leastWidth) => {
      Object.assign(context, { font: "12px system-ui, sans-serif", fillStyle: "#000a" });
      context.fillRect(4, top, Math.max(context.measureText(text).width, leastWidth) + 10, boxHeight);
      Object.assign(context, { fillStyle: "white" }).fillText(text, 9, top + 13);
    };
    label(`${"zyx"[right]} →  ${"zyx"[up]} ${volume.down[up] ? "↓" : "↑"}`, 4, 18, 0);
    label(`${short(length)} ${unit}`, height - 29, 25, length * this.perUnit);
    context.fillRect(9, height - 11, length * this.perUnit, 3);
  }

  stroke(path, strokeStyle, lineWidth) {
    Object.assign(this.context, { strokeStyle, lineWidth }).stroke(path);
  }

  goTo(index) {
    moveCursor(state.cursor.with(this.axis, index));
  }

  /** To the next slices that differ: in a reduced volume, each is several voxels on. */
  advance(count) {
    const solid = finestAt(state.cursor, pieces.filter((piece) => piece.plane === null));
    this.goTo(state.cursor[this.axis] + count * solid.step[this.axis]);
  }

  listen() {
    const { canvas, up, right } = this;
    let last;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      last = event;
      if (event.pointerType !== "touch") canvas.onpointermove(event); // a finger may only mean to scroll
    };
    canvas.onpointerup = (event) => event.pointerType === "touch" && moveCursor(this.placeAt(event));
    canvas.onpointermove = (event) => {
      if (!this.size) return;
      if (!event.buttons || !last) return showReadout(this.placeAt(event), this.pieces);
      const [dx, dy] = [event.offsetX - last.offsetX, event.offsetY - last.offsetY];
      last = event;
      if (event.buttons & 2 || event.ctrlKey || event.metaKey) {
        const { level, width } = windowing();
        setWindowing({ level: level - (dy * width) / 300, width: width * Math.exp(dx / 200) });
      } else if (event.buttons & 4 || event.shiftKey) {
        state.center[right] = this.toIndex(right, this.size[right] / 2 - dx);
        state.center[up] = this.toIndex(up, this.size[up] / 2 - dy);
        refresh();
      } else {
        moveCursor(this.placeAt(event));
      }
    };
    canvas.onlostpointercapture = () => (last = null);
    canvas.onpointerleave = () => showReadout(state.cursor, pieces);
    canvas.onwheel = (event) => {
      const zooms = event.ctrlKey || event.metaKey;
      if (zooms) zoomTo(state.zoom * Math.exp(-clamp(event.deltaY, -25, 25) / 100));
      else if (shape[this.axis] > 1 && event.deltaY) this.advance(-Math.sign(event.deltaY));
      else return;
      event.preventDefault();
    };
    canvas.onkeydown = (event) => {
      const slices = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 }[event.key];
      const zoom = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || !(slices || zoom)) return;
      if (slices) this.advance(slices);
      else zoomTo(state.zoom * zoom);
      event.preventDefault();
    };
  }
}

/** A picture of some bins of a slice. Each class is outlined where it meets a higher one, so inside a pore. */
function raster(piece, offset, rows, columns) {
  const [wide, high] = [columns.pixels, rows.pixels];
  const picture = new ImageData(columns.count * wide, rows.count * high);
  const pixels = new Int32Array(picture.data.buffer);
  const fill = (color, left, top, width, height) => {
    for (let y = top; y < top + height; y++) {
      for (let x = left; x < left + width; x++) pixels[y * picture.width + x] = color;
    }
  };
  const [paint, labels, outlines] = [painter(piece), isOn("labels") && piece.layers.labels, colors.map(pixel)];
  const rises = (at, stride) => lowest(labels[at + stride]) > lowest(labels[at]);
  const [thin, flat] = [wide, high].map((side) => Math.min(Math.ceil(side / 3), Math.round(2 * devicePixelRatio)));
  for (let row = 0; row < rows.count; row++) {
    for (let column = 0; column < columns.count; column++) {
      const at = offset + (rows.first + row) * rows.stride + (columns.first + column) * columns.stride;
      const [x, y] = [column * wide, row * high];
      fill(paint(at), x, y, wide, high);
      if (!labels) continue;
      const own = lowest(labels[at]);
      const color = outlines[own % outlines.length];
      if (column > 0 && rises(at, -columns.stride)) fill(color, x, y, thin, high);
      if (column + 1 < columns.count && rises(at, columns.stride)) fill(color, x + wide - thin, y, thin, high);
      if (row > 0 && rises(at, -rows.stride)) fill(color, x, y, wide, flat);
      if (row + 1 < rows.count && rises(at, rows.stride)) fill(color, x, y + high - flat, wide, flat);
      // A bin that holds several classes gets a dot.
      if (highest(labels[at]) > own) fill(color, x + ((wide - thin) >> 1), y + ((high - flat) >> 1), thin, flat);
    }
  }
  const canvas = Object.assign(document.createElement("canvas"), { width: picture.width, height: picture.height });
  canvas.getContext("2d").putImageData(picture, 0, 0);
  return canvas;
}

// ---- What all slices share

/** The truth is seen through the image's window. */
const windowing = () => state.windows[state.shown === "truth" ? "image" : state.shown];

function setWindowing(changes) {
  const [low, high] = volume.shown[state.shown].window;
  if (Object.values(changes).every(Number.isFinite)) Object.assign(windowing(), changes);
  windowing().width = Math.max(windowing().width, (high - low) / 1000);
  refresh();
}

function moveCursor(place) {
  state.cursor = AXES.map((axis) => clamp(Math.round(place[axis]), 0, shape[axis] - 1));
  for (const pane of panes) {
    for (const axis of pane.size ? [pane.up, pane.right] : []) {
      const offCenter = Math.abs(pane.toPixel(axis, state.cursor[axis]) - pane.size[axis] / 2);
      if (offCenter > pane.size[axis] / 2 + Math.abs(pane.scale[axis])) state.center[axis] = state.cursor[axis]; // it stays in sight
    }
  }
  refresh();
}

function zoomTo(zoom) {
  Object.assign(state, { zoom: clamp(zoom, 1, MOST_ZOOM), center: [...state.cursor] });
  refresh();
}

function showDefect(number) {
  state.chosen = number;
  moveCursor(defects[number]);
  zoomTo(LONGEST_SIDE / Math.max(6 * defects[number][3], 64 * voxel[2]));
  $(".panes").scrollIntoView({ block: "nearest" });
}

function reset() {
  const windows = Object.entries(volume.shown).map(([name, { window: [low, high] }]) => [
    name,
    { level: (low + high) / 2, width: high - low },
  ]);
  Object.assign(state, { cursor: volume.point, chosen: 0, windows: Object.fromEntries(windows) });
  zoomTo(1);
}

function coordinate(axis, place) {
  const decimals = clamp(2 - Math.floor(Math.log10(voxel[axis])), 0, 20);
  return String(Number((volume.origin[axis] + place[axis] * voxel[axis]).toFixed(decimals)));
}

function showReadout(place, among) {
  if (!isUnpacked()) return;
  const piece = finestAt(place, among);
  if (!piece) return showReadout(state.cursor, pieces);
  const at = AXES.reduce((sum, axis) => sum + binOf(piece, axis, place[axis]) * stridesOf(piece)[axis], 0);
  const { labels, regions } = piece.layers;
  const value = reader(piece, state.shown)(at);
  const beyond = { 1: "under ", 65535: "over " }[piece.layers[state.shown]?.[at]] ?? "";
  const digits = clamp(Math.floor(Math.log10(Math.abs(value) / (scales[state.shown] ?? scales.image).step)) + 1, 1, 9);
  const text = `${beyond}${short(value, digits)} ${volume.shown[state.shown].units}`;
  const classes = labels && [...new Set([lowest(labels[at]), highest(labels[at])])].join(" to ");
  $("#readout").value = [
    `${[2, 1, 0].map((axis) => `${"zyx"[axis]} ${coordinate(axis, place)}`).join(", ")} ${unit}`,
    `${state.shown} ${Number.isNaN(value) ? "not a number" : text}`,
    classes && `class ${classes}`,
    regions && volume.regions[highest(regions[at]) - 1],
    binSize(piece) > 1 && `mean of ${piece.step.join(" × ")} voxels`,
  ].filter(Boolean).join(" · ");
}

function showControls() {
  const { window: [low, high], ramp, units } = volume.shown[state.shown];
  const { level, width } = windowing();
  const ranges = { level: [low - (high - low) / 2, high + (high - low) / 2], width: [0, 2 * (high - low)] };
  for (const [name, [min, max]] of Object.entries(ranges)) {
    Object.assign($(`#${name}`), { min, max, value: windowing()[name] });
    const field = $(`#${name}-number`);
    if (field !== document.activeElement) field.value = precise(windowing()[name]);
  }
  const [from, bar, to] = $("#legend").children;
  [from.textContent, to.textContent] = [precise(level - width / 2), `${precise(level + width / 2)} ${units}`];
  bar.style.background = `linear-gradient(to right, ${ramp.map((color) => `rgb(${color})`)})`;
  Object.assign($("#zoom"), { max: Math.log2(MOST_ZOOM), value: Math.log2(state.zoom) });
  $("#region-keys").hidden = !isOn("regions");
  listed.forEach((row, number) => row.setAttribute("aria-current", number === state.chosen));
}

/** With the digits that matter within the window. */
const precise = (value) => short(value, clamp(3 + Math.ceil(Math.log10(Math.abs(value) / windowing().width)), 3, 9));

let nextFrame;
function refresh() {
  cancelAnimationFrame(nextFrame);
  nextFrame = requestAnimationFrame(() => {
    state.shown = $("[name=shown]:checked")?.value ?? "image";
    panes.forEach((pane) => pane.draw());
    showControls();
    showReadout(state.cursor, pieces);
  });
}

// ---- The start

pieces.sort((one, other) => binSize(other) - binSize(one));
const panes = [...document.querySelectorAll(".pane")].map((figure, axis) => new Pane(figure, axis));
const listed = [...document.querySelectorAll("#defects tbody tr")].slice(0, defects.length);
listed.forEach((row, number) => {
  row.tabIndex = 0;
  row.onclick = () => showDefect(number);
  row.onkeydown = (event) => {
    const next = listed[number + { Enter: 0, " ": 0, ArrowUp: -1, ArrowDown: 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  };
});
for (const name of ["level", "width"]) {
  $(`#${name}`).oninput = $(`#${name}-number`).oninput = ({ target }) => setWindowing({ [name]: target.valueAsNumber });
}
$("#zoom").oninput = ({ target }) => zoomTo(2 ** target.valueAsNumber);
$("#viewer").onchange = refresh;
$("#reset").onclick = reset;
reset();

const showViewer = (shown) => ([$("#viewer").hidden, $("#without-viewer").hidden] = [!shown, shown]);
showViewer(true);
try {
  for (const { layers } of pieces) {
    await Promise.all(Object.keys(layers).map(async (name) => (layers[name] = await unpack(layers[name]))));
  }
} catch (failure) {
  showViewer(false); // an old browser keeps the still pictures
  throw failure;
}
$("#viewer").removeAttribute("aria-busy");
refresh();
