// The line that says what lies at a place.
import { $, clamp, withDigits } from "./common.js";
import { state } from "./state.js";
import { AXES, AXIS_NAMES, binOf, binSize, coordinate, finestAt, highest, lowest, pieces } from "./voxels.js";
import { reader, stridesOf, unit, volume } from "./voxels.js";

const BEYOND_THE_CODES = { 1: "under ", 65535: "over " };

/** With the digits that its code holds. */
function valueText(piece, at) {
  const value = reader(piece, state.shown)(at);
  if (Number.isNaN(value)) return "not a number";
  const { step } = volume.scales[state.shown] ?? volume.scales.image;
  const digits = clamp(Math.floor(Math.log10(Math.abs(value) / step)) + 1, 1, 9);
  const beyond = BEYOND_THE_CODES[piece.layers[state.shown]?.[at]] ?? "";
  return `${beyond}${withDigits(value, digits)} ${volume.shown[state.shown].units}`;
}

function classText(code) {
  const names = new Set([lowest(code), highest(code)].map((number) => volume.classes[number]));
  return [...names].join(" to ");
}

export function showReadout(place = state.cursor, among = pieces) {
  if (!state.isUnpacked) return;
  const piece = finestAt(place, among);
  if (!piece) return showReadout();
  const at = AXES.reduce((sum, axis) => sum + binOf(piece, axis, place[axis]) * stridesOf(piece)[axis], 0);
  const { labels, regions } = piece.layers;
  const coordinates = AXES.toReversed().map((axis) => `${AXIS_NAMES[axis]} ${coordinate(axis, place)}`);
  const phrases = [
    `${coordinates.join(", ")} ${unit}`,
    `${state.shown} ${valueText(piece, at)}`,
    labels && classText(labels[at]),
    regions && volume.regions[highest(regions[at]) - 1],
    binSize(piece) > 1 && `mean of ${piece.step.join(" × ")} voxels`,
  ];
  $("#readout").value = phrases.filter(Boolean).join(" · ");
}
