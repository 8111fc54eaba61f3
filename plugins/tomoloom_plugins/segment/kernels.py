"""The loops over voxels that sort them into classes."""

import numpy as np

from tomoloom import Array, kernel


@kernel
def likeliest(features: Array, laws: Array) -> tuple[Array, Array]:
    """Each voxel's class, and the logarithm of each class's probability but for a constant. Features are rows."""
    count, size = features.shape
    best, scores = np.zeros(size, np.uint8), np.empty((len(laws), size), np.float32)
    whitened, top = np.empty(size, np.float32), np.full(size, -np.inf, np.float32)
    for number, law in enumerate(laws):
        score = scores[number]
        score[:] = law[0]
        for column in range(count):
            whitened[:] = 0
            for row in range(count):
                feature, mean, weight = features[row], law[1 + row], law[1 + count * (row + 1) + column]
                for voxel in range(size):
                    whitened[voxel] += weight * (feature[voxel] - mean)
            for voxel in range(size):
                score[voxel] -= np.float32(0.5) * whitened[voxel] * whitened[voxel]
        for voxel in range(size):
            best[voxel] = max(best[voxel], np.uint8(number * (score[voxel] > top[voxel])))
            top[voxel] = score[voxel] if score[voxel] > top[voxel] else top[voxel]
    return best, scores
