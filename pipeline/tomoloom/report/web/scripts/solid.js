// The 3D view: the part as glass, with a ball for each defect.
import { $, clamp } from "./common.js";
import { hasControlKey, watchGestures, zoomOfKey, zoomOfWheel } from "./gestures.js";
import { glassPicture } from "./glass.js";
import { circle, Pen } from "./pen.js";
import { refresh, showDefect, state } from "./state.js";
import { surfaceMesh } from "./surface.js";
import { AXES, AXIS_NAMES, defects, parts, voxel } from "./voxels.js";

// These are plain choices.
const OPENING_POSE = { yaw: 0.5, pitch: 0.4, zoom: 1, x: 0, y: 0 }; // in radians, and its shift in pixels
const RADIANS_PER_PIXEL = 0.01;
const PIXELS_BY_KEY = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] };
const MOST_SOLID_ZOOM = 8;
const SMALLEST_BALL = 2; // its radius in pixels
const LONG_FROM = 2; // times its ball's diameter: such a defect gets a ring of its length
const MOST_LONG_RINGS = 50;
const PICKING_REACH = 14;
const ARROW_PIXELS = 22;

const positionOf = (place) => AXES.map((axis) => place[axis] * voxel[axis]);

/** It looks along y at first, with z upward, and has no perspective. */
class Camera {
  constructor(pose, ball, width, height) {
    this.middle = ball.middle;
    this.pixelsPerUnit = (pose.zoom * Math.min(width, height)) / (2 * ball.radius);
    this.x = width / 2 + pose.x;
    this.y = height / 2 + pose.y;
    this.yaw = { cos: Math.cos(pose.yaw), sin: Math.sin(pose.yaw) };
    this.pitch = { cos: Math.cos(pose.pitch), sin: Math.sin(pose.pitch) };
  }

  /** From z, y and x to right, up and away. */
  turn([z, y, x]) {
    const { yaw, pitch } = this;
    const right = x * yaw.cos - y * yaw.sin;
    const behind = x * yaw.sin + y * yaw.cos;
    return [right, z * pitch.cos + behind * pitch.sin, behind * pitch.cos - z * pitch.sin];
  }

  project([z, y, x]) {
    const { middle, pixelsPerUnit } = this;
    const [right, up, away] = this.turn([z - middle[0], y - middle[1], x - middle[2]]);
    return { x: this.x + right * pixelsPerUnit, y: this.y - up * pixelsPerUnit, away };
  }
}

/** One that holds all these positions. */
function ballAround(positions) {
  const middle = AXES.map((axis) => {
    const least = positions.reduce((least, position) => Math.min(least, position[axis]), Infinity);
    const most = positions.reduce((most, position) => Math.max(most, position[axis]), -Infinity);
    return (least + most) / 2;
  });
  const reachOf = (position) => Math.hypot(...AXES.map((axis) => position[axis] - middle[axis]));
  const radius = positions.reduce((radius, position) => Math.max(radius, reachOf(position)), voxel[2]);
  return { middle, radius };
}

export class Solid {
  constructor(figure) {
    this.canvas = $("canvas", figure);
    this.pen = new Pen(this.canvas);
    this.balls = [];
    this.listen();
  }

  reset() {
    this.pose = { ...OPENING_POSE };
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!state.isUnpacked || !width) return;
    this.mesh ??= surfaceMesh();
    this.ball ??= ballAround([
      ...this.mesh.vertices.map((vertex) => vertex.position),
      ...defects.map((defect) => positionOf(defect.center)),
    ]);
    const camera = new Camera(this.pose, this.ball, width, height);
    const sight = JSON.stringify([this.pose, width, height, devicePixelRatio]);
    if (sight === this.drawn?.sight && state.chosen === this.drawn.chosen) return;
    if (sight !== this.drawn?.sight) this.glass = glassPicture(this.mesh, camera, width, height);
    this.drawn = { sight, chosen: state.chosen };

    this.pen.clear();
    this.pen.context.drawImage(this.glass, 0, 0);
    this.drawDefects(camera);
    this.drawPartNumbers(camera);
    this.drawArrows(camera, 34, height - 34);
  }

  drawDefects(camera) {
    const { pen } = this;
    const radiusFor = (diameter) => Math.max((diameter / 2) * camera.pixelsPerUnit, SMALLEST_BALL);
    this.balls = defects.map((defect, rank) => ({
      defect,
      isRinged: defect.verdict || (rank < MOST_LONG_RINGS && defect.length > LONG_FROM * defect.diameter),
      ...camera.project(positionOf(defect.center)),
      radius: radiusFor(defect.diameter),
      ringRadius: radiusFor(defect.length) + 2,
    }));
    this.balls.sort((one, other) => other.away - one.away);
    for (const ball of this.balls) this.drawBall(ball);
    for (const { defect, isRinged, x, y, ringRadius } of this.balls) {
      if (isRinged) pen.ring(defect, x, y, ringRadius);
    }
    const chosen = this.balls.find((ball) => ball.defect === state.chosen);
    if (chosen) pen.ringChosen(chosen.x, chosen.y, chosen.ringRadius);
  }

  drawBall({ defect, x, y, radius }) {
    const { context } = this.pen;
    const shine = [x - radius / 3, y - radius / 3];
    const shading = context.createRadialGradient(...shine, 0, ...shine, 1.5 * radius);
    shading.addColorStop(0, "#fff8");
    shading.addColorStop(0.35, "#0000");
    shading.addColorStop(1, "#000a");
    for (const fill of [defect.color, shading]) {
      context.fillStyle = fill;
      context.fill(circle(x, y, radius));
    }
  }

  drawPartNumbers(camera) {
    parts.forEach(({ center, radius }, index) => {
      const { x, y } = camera.project(positionOf(center));
      this.pen.namePart(index, x, y, radius * camera.pixelsPerUnit);
    });
  }

  drawArrows(camera, x, y) {
    const { context } = this.pen;
    context.font = "12px system-ui, sans-serif";
    context.fillStyle = "#c8d0dc";
    for (const axis of AXES) {
      const [right, up] = camera.turn([0, 0, 0].with(axis, ARROW_PIXELS));
      this.pen.stroke(new Path2D(`M${x} ${y}l${right} ${-up}`), context.fillStyle, 1);
      context.fillText(AXIS_NAMES[axis], x + 1.3 * right - 3, y - 1.3 * up + 4);
    }
  }

  turnBy(across, down) {
    this.pose.yaw += RADIANS_PER_PIXEL * across;
    this.pose.pitch = clamp(this.pose.pitch + RADIANS_PER_PIXEL * down, -Math.PI / 2, Math.PI / 2);
    refresh();
  }

  shiftBy({ from, to }) {
    this.pose.x += to.x - from.x;
    this.pose.y += to.y - from.y;
    refresh();
  }

  zoomBy(ratio) {
    const zoom = clamp(this.pose.zoom * ratio, 1, MOST_SOLID_ZOOM);
    this.pose.x *= zoom / this.pose.zoom;
    this.pose.y *= zoom / this.pose.zoom;
    this.pose.zoom = zoom;
    refresh();
  }

  /** The defect nearest to a point, if one is near. */
  pick(point) {
    const gapTo = (ball) => Math.hypot(ball.x - point.x, ball.y - point.y) - ball.radius;
    const [nearest] = this.balls.toSorted((one, other) => gapTo(one) - gapTo(other));
    if (nearest && gapTo(nearest) < PICKING_REACH) showDefect(nearest.defect);
  }

  listen() {
    watchGestures(this.canvas, {
      tap: (point) => this.pick(point),
      drag: ({ from, to }, event) => {
        if (event.shiftKey) this.shiftBy({ from, to });
        else this.turnBy(to.x - from.x, to.y - from.y);
      },
      pinch: (points) => {
        this.zoomBy(points.ratio);
        this.shiftBy(points);
      },
    });
    this.canvas.onwheel = (event) => {
      if (!hasControlKey(event)) return;
      this.zoomBy(zoomOfWheel(event));
      event.preventDefault();
    };
    this.canvas.onkeydown = (event) => {
      if (hasControlKey(event) || event.altKey) return;
      if (event.key in PIXELS_BY_KEY) this.turnBy(...PIXELS_BY_KEY[event.key]);
      else if (zoomOfKey(event)) this.zoomBy(zoomOfKey(event));
      else return;
      event.preventDefault();
    };
  }
}
