// The switches, sliders and boxes around the slices.
import { $, $$, clamp, isOn, roundBelow, withDigits } from "./common.js";
import { rulerText } from "./overlays.js";
import { showReadout } from "./readout.js";
import { MOST_ZOOM, refresh, reset, setWindowing, state, windowing, zoomTo } from "./state.js";
import { volume } from "./voxels.js";

const STEPS_PER_WINDOW = 20; // at least so many presses of a box's arrow cross the window; a plain choice
const PHONE = "(max-width: 600px)"; // as in viewer.css

/** With the digits that matter within the window. */
function windowText(value) {
  const windowsFromZero = Math.abs(value) / windowing().width;
  return withDigits(value, clamp(3 + Math.ceil(Math.log10(windowsFromZero)), 3, 9));
}

function showWindowing() {
  const { window: [low, high], ramp, units } = volume.shown[state.shown];
  const opening = high - low;
  const ranges = { level: [low - opening / 2, high + opening / 2], width: [0, 2 * opening] };
  for (const [name, [min, max]] of Object.entries(ranges)) {
    const value = windowing()[name];
    Object.assign($(`#${name}`), { min, max, value });
    const box = $(`#${name}-number`);
    box.step = roundBelow(windowing().width / STEPS_PER_WINDOW);
    if (box !== document.activeElement) box.value = windowText(value);
  }

  const { level, width } = windowing();
  const [black, bar, white] = $("#legend").children;
  black.textContent = windowText(level - width / 2);
  white.textContent = `${windowText(level + width / 2)} ${units}`;
  bar.style.background = `linear-gradient(to right, ${ramp.map((color) => `rgb(${color})`)})`;
}

function showChosenView() {
  const view = $("[name=view]:checked")?.value ?? "z";
  for (const figure of $$(".pane")) figure.hidden = view !== "all" && view !== figure.dataset.view;
  $(".panes").classList.toggle("single", view !== "all");
}

function showRuler() {
  if (!isOn("ruler")) state.ruler = null;
  const prompt = isOn("ruler") ? "Drag across a slice." : "";
  $("#length").value = state.ruler ? `Length: ${rulerText()}` : prompt;
}

export const controls = {
  draw() {
    showChosenView();
    showWindowing();
    showRuler();
    showReadout();
    Object.assign($("#zoom"), { max: Math.log2(MOST_ZOOM), value: Math.log2(state.zoom) });
    $(".panes").classList.toggle("holds-touch", state.zoom > 1 || isOn("ruler"));
    $("#region-keys").hidden = !isOn("regions");
  },

  listen() {
    for (const name of ["level", "width"]) {
      for (const input of $$(`#${name}, #${name}-number`)) {
        input.oninput = () => setWindowing({ [name]: input.valueAsNumber });
      }
    }
    $("#zoom").oninput = () => zoomTo(2 ** $("#zoom").valueAsNumber);
    $("#viewer").onchange = refresh;
    $("#reset").onclick = reset;
    const topView = $("[name=view][value=z]");
    if (topView && matchMedia(PHONE).matches) topView.checked = true;
    showChosenView();
  },
};
