// The surface of all that is labeled above 0, as a mesh. The method is surface nets (Gibson 1998).
import { AXES, highest, lowest, overview, shape, stridesOf, voxel } from "./voxels.js";

// These are plain choices.
const CELLS_ACROSS = 88; // more would make turning slow
const SURFACE_SHARE = 0.4; // under a half, so that a wall of one cell outlasts the smoothing
const MARGIN = 3; // of empty cells, which close the surface where the part leaves the volume

/** A coarser grid, with the share of each cell that is material. `step` is a cell's size in voxels. */
function sharesOfMaterial() {
  const wanted = Math.max(...AXES.map((axis) => shape[axis] * voxel[axis])) / CELLS_ACROSS;
  const bins = AXES.map((axis) => Math.ceil(wanted / (overview.step[axis] * voxel[axis])));
  const grid = {
    shape: AXES.map((axis) => Math.ceil(overview.shape[axis] / bins[axis]) + 2 * MARGIN),
    step: AXES.map((axis) => bins[axis] * overview.step[axis]),
  };
  const strides = stridesOf(grid);
  const offsetsAlong = (axis) =>
    Array.from({ length: overview.shape[axis] }, (_, bin) => (Math.floor(bin / bins[axis]) + MARGIN) * strides[axis]);
  const [slices, rows, columns] = AXES.map(offsetsAlong);

  const { labels } = overview.layers;
  const shares = new Float32Array(grid.shape[0] * strides[0]);
  const ofBin = 1 / (bins[0] * bins[1] * bins[2]);
  let at = 0;
  for (const slice of slices) {
    for (const row of rows) {
      for (const column of columns) {
        const code = labels[at++];
        if (lowest(code)) shares[slice + row + column] += ofBin;
        else if (highest(code)) shares[slice + row + column] += ofBin / 2;
      }
    }
  }
  return { ...grid, shares: strides.reduce(smoothedAlong, shares) };
}

function smoothedAlong(values, stride) {
  const smoothed = new Float32Array(values.length);
  for (let at = stride; at < values.length - stride; at++) {
    smoothed[at] = (values[at - stride] + 2 * values[at] + values[at + stride]) / 4;
  }
  return smoothed;
}

/**
 * Each vertex has a `position` (z, y, x, in the grid's unit, from voxel 0) and a unit `normal`. Each quad has the
 * numbers of four vertices. There is a quad around each edge of the grid that crosses the surface, and a vertex lies at
 * the mean of its cube's crossings.
 */
export function surfaceMesh() {
  const grid = sharesOfMaterial();
  const { shares, step } = grid;
  const strides = stridesOf(grid);
  const vertices = [];
  const quads = [];
  const vertexOfCube = new Map();

  function addToCube(cube, position, normal) {
    if (!vertexOfCube.has(cube)) {
      vertexOfCube.set(cube, vertices.length);
      vertices.push({ position: [0, 0, 0], normal: [0, 0, 0], crossings: 0 });
    }
    const vertex = vertices[vertexOfCube.get(cube)];
    for (const axis of AXES) {
      vertex.position[axis] += position[axis];
      vertex.normal[axis] += normal[axis];
    }
    vertex.crossings++;
    return vertexOfCube.get(cube);
  }

  function addQuad(at, along) {
    const next = at + strides[along];
    const share = (SURFACE_SHARE - shares[at]) / (shares[next] - shares[at]);
    const position = AXES.map((axis) => {
      const cell = (Math.floor(at / strides[axis]) % grid.shape[axis]) - MARGIN + (axis === along ? share : 0);
      return ((cell + 0.5) * step[axis] - 0.5) * voxel[axis];
    });
    const normal = AXES.map((axis) => {
      const fall = (cell) => (shares[cell - strides[axis]] - shares[cell + strides[axis]]) / (step[axis] * voxel[axis]);
      return (1 - share) * fall(at) + share * fall(next);
    });
    const [one, other] = strides.filter((_, axis) => axis !== along);
    const cubes = [at, at - one, at - one - other, at - other];
    quads.push(cubes.map((cube) => addToCube(cube, position, normal)));
  }

  for (let at = 0; at < shares.length - strides[0]; at++) {
    const isInside = shares[at] > SURFACE_SHARE;
    for (let along = 0; along < 3; along++) {
      const isNextInside = shares[at + strides[along]] > SURFACE_SHARE;
      if (isInside !== isNextInside) addQuad(at, along);
    }
  }
  for (const vertex of vertices) {
    const length = Math.hypot(...vertex.normal) || 1;
    vertex.position = vertex.position.map((sum) => sum / vertex.crossings);
    vertex.normal = vertex.normal.map((sum) => sum / length);
  }
  return { vertices, quads };
}
