// From the bins of a slice to pixels.
import { clamp, isOn } from "./common.js";
import { state, windowing } from "./state.js";
import { highest, lowest, reader, volume } from "./voxels.js";

const NO_NUMBER_COLOR = [96, 0, 96];
const NO_NUMBER_SHADE = 256;
const REGION_TINT = 0.3;
const OUTLINE_PIXELS = 2;

const asPixel = ([red, green, blue]) => (255 << 24) | (blue << 16) | (green << 8) | red;
const mix = (from, to, share) => from.map((part, index) => Math.round(part + share * (to[index] - part)));

function colorsOf(ramp) {
  const colors = Array.from({ length: 256 }, (_, shade) => {
    const along = (shade / 255) * (ramp.length - 1);
    const stop = Math.min(Math.floor(along), ramp.length - 2);
    return mix(ramp[stop], ramp[stop + 1], along - stop);
  });
  return [...colors, NO_NUMBER_COLOR];
}

/** A function from a bin's offset in the piece to its pixel. */
function painter(piece) {
  const shades = colorsOf(volume.shown[state.shown].ramp);
  const plain = Int32Array.from(shades, asPixel);
  const tintedWith = (tint) => Int32Array.from(shades, (shade) => asPixel(mix(shade, tint, REGION_TINT)));
  const tinted = volume.colors.map(tintedWith);
  const read = reader(piece, state.shown);
  const { level, width } = windowing();
  const regions = isOn("regions") && piece.layers.regions;
  return (at) => {
    const shade = Math.round(clamp((read(at) - level) / width + 0.5, 0, 1) * 255);
    const region = regions && highest(regions[at]);
    const palette = region ? tinted[region % tinted.length] : plain;
    return palette[Number.isNaN(shade) ? NO_NUMBER_SHADE : shade];
  };
}

/** A picture of some bins of a slice. Each class is outlined where it meets a higher one, so inside a pore. */
export function raster(piece, offset, rows, columns) {
  const wide = columns.pixels;
  const high = rows.pixels;
  const picture = new ImageData(columns.count * wide, rows.count * high);
  const pixels = new Int32Array(picture.data.buffer);
  const fill = (pixel, left, top, width, height) => {
    for (let y = top; y < top + height; y++) {
      for (let x = left; x < left + width; x++) pixels[y * picture.width + x] = pixel;
    }
  };

  const labels = isOn("labels") && piece.layers.labels;
  const outlines = volume.colors.map(asPixel);
  const lineFor = (side) => Math.min(Math.ceil(side / 3), Math.round(OUTLINE_PIXELS * devicePixelRatio));
  const thin = lineFor(wide);
  const flat = lineFor(high);
  const rises = (at, stride) => lowest(labels[at + stride]) > lowest(labels[at]);
  const outline = (at, row, column) => {
    const x = column * wide;
    const y = row * high;
    const own = lowest(labels[at]);
    const pixel = outlines[own % outlines.length];
    if (column > 0 && rises(at, -columns.stride)) fill(pixel, x, y, thin, high);
    if (column + 1 < columns.count && rises(at, columns.stride)) fill(pixel, x + wide - thin, y, thin, high);
    if (row > 0 && rises(at, -rows.stride)) fill(pixel, x, y, wide, flat);
    if (row + 1 < rows.count && rises(at, rows.stride)) fill(pixel, x, y + high - flat, wide, flat);
    // A bin that holds several classes gets a dot.
    if (highest(labels[at]) > own) fill(pixel, x + ((wide - thin) >> 1), y + ((high - flat) >> 1), thin, flat);
  };

  const paint = painter(piece);
  for (let row = 0; row < rows.count; row++) {
    for (let column = 0; column < columns.count; column++) {
      const at = offset + (rows.first + row) * rows.stride + (columns.first + column) * columns.stride;
      fill(paint(at), column * wide, row * high, wide, high);
      if (labels) outline(at, row, column);
    }
  }
  return asCanvas(picture);
}

export function asCanvas(picture) {
  const canvas = document.createElement("canvas");
  canvas.width = picture.width;
  canvas.height = picture.height;
  canvas.getContext("2d").putImageData(picture, 0, 0);
  return canvas;
}
