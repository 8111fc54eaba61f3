"""SSIM (Wang et al. 2004), with a uniform window and sample variances."""

import numpy as np

from tomoloom import Array, inlined, kernel


@kernel
def similarity_sum(a: Array, b: Array, window: tuple[int, int, int], low: float, span: float) -> float:
    """Over all the windows that fit. Values are taken as shares of the span, so that float32 can hold the variances."""
    (nz, ny, nx), (depth, height, width) = a.shape, window
    size, offset, scale = depth * height * width, np.float32(low), np.float32(1 / span)
    mean, unbias, lift = np.float32(1 / size), np.float32(size / max(size - 1, 1)), np.float32(low / span)
    c1, c2, two = np.float32(0.01**2), np.float32(0.03**2), np.float32(2)
    # The sums of a, b, a b and a² + b²: along z for the latest rows, then along y, then along x.
    rows, lines = np.empty((height, 4 * nx), np.float32), np.empty(4 * nx, np.float32)
    boxes, total = np.empty(4 * nx - width + 1, np.float32), 0.0
    for z in range(nz - depth + 1):
        for y in range(ny):
            row = rows[y % height]
            row[:] = 0
            of_a, of_b, of_products, of_squares = row, row[nx:], row[2 * nx :], row[3 * nx :]
            for k in range(z, z + depth):
                these, those = a[k, y], b[k, y]
                for x in range(nx):
                    p, q = (these[x] - offset) * scale, (those[x] - offset) * scale
                    of_a[x], of_b[x] = of_a[x] + p, of_b[x] + q
                    of_products[x], of_squares[x] = of_products[x] + p * q, of_squares[x] + p * p + q * q
            if y < height - 1:
                continue
            lines[:], boxes[:] = 0, 0
            for j in range(height):
                _add(lines, rows[j])
            for i in range(width):
                _add(boxes, lines[i:])
            of_a, of_b, of_products, of_squares = boxes, boxes[nx:], boxes[2 * nx :], boxes[3 * nx :]
            for x in range(nx - width + 1):
                p, q = mean * of_a[x], mean * of_b[x]
                covariance = unbias * (mean * of_products[x] - p * q)
                variances = unbias * (mean * of_squares[x] - p * p - q * q)
                p, q = p + lift, q + lift
                total += (two * p * q + c1) * (two * covariance + c2) / ((p * p + q * q + c1) * (variances + c2))
    return total


@inlined
def _add(sums: Array, values: Array) -> None:
    for x in range(len(sums)):
        sums[x] += values[x]
