// Lines, rings and lettering on a canvas. The colors are also in the key, in viewer.css.
import { state } from "./state.js";

const BREAKS_COLOR = "#ff3b30";
const CHOSEN_COLOR = "#ffd400";
const SHADOW_COLOR = "#000a";
const FONT = "12px system-ui, sans-serif";
export const TAG_HEIGHT = 18;

export class Pen {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  /** Gives the canvas a pixel for each of the screen's, and lets it be drawn on in those of the page. */
  clear() {
    this.canvas.width = Math.round(this.canvas.clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(this.canvas.clientHeight * devicePixelRatio);
    this.context.scale(devicePixelRatio, devicePixelRatio);
  }

  stroke(path, color, width, dashes = []) {
    this.context.strokeStyle = color;
    this.context.lineWidth = width;
    this.context.setLineDash(dashes);
    this.context.stroke(path);
  }

  /** It shows on white as on black. */
  strokeOverShadow(path, color, width, dashes = []) {
    this.stroke(path, SHADOW_COLOR, width + 1);
    this.stroke(path, color, width, dashes);
  }

  /** White text on a dark box, whose top left corner is given. */
  tag(text, left, top, { height = TAG_HEIGHT, leastWidth = 0 } = {}) {
    const { context } = this;
    context.font = FONT;
    const width = Math.max(context.measureText(text).width, leastWidth) + 10;
    const within = Math.max(Math.min(left, this.canvas.clientWidth - width), 0);
    context.fillStyle = SHADOW_COLOR;
    context.fillRect(within, top, width, height);
    context.fillStyle = "white";
    context.fillText(text, within + 5, top + 13);
  }

  /** Under the part, where it hides none of its defects. */
  namePart(index, x, y, radius) {
    if (x > 0 && x < this.canvas.clientWidth) this.tag(`Part ${index + 1}`, x - 22, y + radius + 4);
  }

  /** In the color of the defect's kind, or in red if it breaks a rule. */
  ring(defect, x, y, radius) {
    const path = circle(x, y, radius);
    if (defect.verdict === "fail") this.strokeOverShadow(path, BREAKS_COLOR, 2.5);
    else if (defect.verdict === "review") this.strokeOverShadow(path, BREAKS_COLOR, 2, [5, 4]);
    else this.strokeOverShadow(path, defect.color, 1.75);
  }

  /** A wider ring, with the defect's number. */
  ringChosen(x, y, innerRadius) {
    const radius = innerRadius + 5;
    this.strokeOverShadow(circle(x, y, radius), CHOSEN_COLOR, 2);
    const corner = radius * Math.SQRT1_2 + 3;
    this.tag(`No. ${state.chosen.number}`, x + corner, y - corner - TAG_HEIGHT);
  }
}

export function circle(x, y, radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}
