// Draws a mesh as if it were of glass. Its faces only add light, so they need no sorting, and no graphics card.
import { asCanvas } from "./painting.js";

// These are plain choices.
const GLASS_COLOR = [190, 215, 245];
const FACE_GLOW = 0.05;
const TOP_GLOW = 0.12; // of a face that is turned up, as if lit from above
const RIM_GLOW = 0.5; // of one that is seen edge-on
const MOST_MEAN_GLOW = 0.5; // so that the many walls of a foam do not add up to white

/** `camera` has `project` for a position, and `turn` for a direction. Both give right, up and away. */
export function glassPicture({ vertices, quads }, camera, width, height) {
  const corners = vertices.map(({ position, normal }) => {
    const { x, y } = camera.project(position);
    const [, up, away] = camera.turn(normal);
    const glow = FACE_GLOW + TOP_GLOW * Math.max(up, 0) + RIM_GLOW * (1 - Math.abs(away)) ** 3;
    return { x, y, glow };
  });
  const light = new Float32Array(width * height);
  for (const [first, second, third, fourth] of quads) {
    addTriangle(light, width, height, corners[first], corners[second], corners[third]);
    addTriangle(light, width, height, corners[first], corners[third], corners[fourth]);
  }

  const lit = light.filter((glow) => glow > 0);
  const mean = lit.reduce((sum, glow) => sum + glow, 0) / lit.length;
  const gain = mean > MOST_MEAN_GLOW ? MOST_MEAN_GLOW / mean : 1;
  const picture = new ImageData(width, height);
  light.forEach((glow, at) => {
    if (!glow) return;
    picture.data.set(GLASS_COLOR, 4 * at);
    picture.data[4 * at + 3] = 255 * (1 - Math.exp(-gain * glow));
  });
  return asCanvas(picture);
}

/** To each pixel whose center it covers, by barycentric weights. */
function addTriangle(light, width, height, a, b, c) {
  const doubleArea = (b.x - a.x) * (c.y - a.y) - (c.x - a.x) * (b.y - a.y);
  if (!doubleArea) return;
  const left = Math.max(Math.ceil(Math.min(a.x, b.x, c.x)), 0);
  const right = Math.min(Math.max(a.x, b.x, c.x), width - 1);
  const top = Math.max(Math.ceil(Math.min(a.y, b.y, c.y)), 0);
  const bottom = Math.min(Math.max(a.y, b.y, c.y), height - 1);
  for (let y = top; y <= bottom; y++) {
    for (let x = left; x <= right; x++) {
      const ofB = ((x - a.x) * (c.y - a.y) - (c.x - a.x) * (y - a.y)) / doubleArea;
      const ofC = ((b.x - a.x) * (y - a.y) - (x - a.x) * (b.y - a.y)) / doubleArea;
      const ofA = 1 - ofB - ofC;
      if (ofA >= 0 && ofB >= 0 && ofC >= 0) light[y * width + x] += ofA * a.glow + ofB * b.glow + ofC * c.glow;
    }
  }
}
