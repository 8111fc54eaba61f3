// The volume, as viewer.py gives it: pieces of binned voxels, each with a layer for the image, the labels and so on.
// Places are voxel indices [z, y, x]: voxel i reaches from i - 0.5 to i + 0.5.
import { $, clamp } from "./common.js";

export const volume = JSON.parse($("#volume").textContent);
export const { shape, voxel, unit, pieces } = volume;
export const { defects, parts } = JSON.parse($("#marks").textContent);
export const AXES = [0, 1, 2];
export const AXIS_NAMES = "zyx";

export const binSize = (piece) => piece.step[0] * piece.step[1] * piece.step[2];
export const overview = pieces[0];
pieces.sort((one, other) => binSize(other) - binSize(one));

export const spans = (piece, axis, index) => piece.start[axis] <= index && index < piece.stop[axis];
export const binOf = (piece, axis, index) => Math.floor((index - piece.start[axis]) / piece.step[axis]);
export const stridesOf = (grid) => [grid.shape[1] * grid.shape[2], grid.shape[2], 1];

export function finestAt(place, among) {
  return among.findLast((piece) => AXES.every((axis) => spans(piece, axis, place[axis])));
}

/** The lowest and the highest class in a bin. They undo `class_codes` of packing.py. */
export const lowest = (code) => code & 255;
export const highest = (code) => (code & 255) + (code >> 8);

/** A function from a bin's offset in the piece to its value. */
export function reader(piece, name) {
  if (name === "error") {
    const image = reader(piece, "image");
    const truth = reader(piece, "truth");
    return (at) => image(at) - truth(at);
  }
  const codes = piece.layers[name];
  const { zero, step } = volume.scales[name];
  return (at) => (codes[at] ? zero + step * codes[at] : NaN);
}

/** In the grid's unit, to a hundredth of a voxel. */
export function coordinate(axis, place) {
  const decimals = clamp(2 - Math.floor(Math.log10(voxel[axis])), 0, 20);
  const position = volume.origin[axis] + place[axis] * voxel[axis];
  return String(Number(position.toFixed(decimals)));
}

/** Undoes `packed` of packing.py. */
async function unpack(text) {
  const characters = atob(text);
  const deflated = new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index));
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const codes = new Uint16Array(bytes.length / 2);
  let code = 0;
  for (let index = 0; index < codes.length; index++) {
    const difference = bytes[index] + 256 * bytes[codes.length + index] - 128;
    code = (code + difference) & 0xffff;
    codes[index] = code;
  }
  return codes;
}

export async function unpackAll() {
  for (const { layers } of pieces) {
    const unpacking = Object.keys(layers).map(async (name) => {
      layers[name] = await unpack(layers[name]);
    });
    await Promise.all(unpacking);
  }
}
