"""The resolution of an image, from its Fourier shell correlation with a reference (Harauz and van Heel 1986)."""

from functools import reduce
from itertools import product
from math import ceil, prod

import numpy as np

from tomoloom import Array, Chart, Outputs, Scene, Stage, Value, grid_of, unit_of
from tomoloom.formats import THICKNESS
from tomoloom.operators import smoothed
from tomoloom_plugins.evaluate.references import References

# Plain choices.
_BOX = (64, 128, 128)
_MOST_BOXES = 3  # along each axis; a larger volume is sampled
_LEAST_LENGTH = 16  # of an axis that is transformed; a thinner volume has rings in place of shells
_MASK_BLUR = 2  # voxels; a sharp mask would make both volumes alike at all frequencies
_BYTES_PER_VOXEL = 80  # of a box: its windows, spectra and shell numbers


class ShellCorrelation(References, Stage):
    name = "compare"

    def describe(self, scene: Scene) -> Outputs:
        image = scene["image"]
        return {f"fsc_resolution_{unit_of(image)}": Value()} if len(_long_axes(image.shape)) > 1 else {}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        _, rows, columns = scene["image"].shape
        box = np.minimum(scene["image"].shape, _BOX).tolist()
        chunk = min(THICKNESS, box[0]) * rows * columns
        return _BYTES_PER_VOXEL * prod(box) + 4 * (3 * box[0] * box[1] * columns + chunk)

    def run(self, scene: Scene) -> Outputs:
        image = scene["image"]
        read_reference = self.reference_in(scene)
        read_mask = self.mask_in(scene)
        shells = _Shells(tuple(np.minimum(image.shape, _BOX).tolist()), grid_of(image).voxel_mm)
        along_z, along_y, along_x = map(_places, image.shape, shells.shape)
        sums = np.zeros((3, len(shells.frequencies)))
        for slices, rows in product(along_z, along_y):
            found = image.variable[slices, rows].values
            reference = read_reference(slices, rows)
            mask = read_mask(slices, rows) if read_mask else None
            for columns in along_x:
                inside = 1 if mask is None else smoothed(np.float32(mask[..., columns]), _MASK_BLUR)
                sums += shells.sums(found[..., columns], reference[..., columns], inside)

        shared, own, other = sums[:, 1:]  # the first shell has only the mean
        correlation = shared / np.maximum(np.sqrt(own * other), np.finfo(float).tiny)
        frequencies = shells.frequencies[1:]
        limit = _falls_to(self.fsc_threshold, frequencies, correlation)
        unit = unit_of(image)
        title = "Fourier shell correlation"
        chart = Chart.line(title, f"cycles per {unit}", "", frequencies.tolist(), correlation.tolist(), [limit])
        return {f"fsc_resolution_{unit}": Value(1 / limit), "shell_correlation": chart}


class _Shells:
    """Those of a box, up to the highest frequency that its coarsest axis has."""

    def __init__(self, shape: tuple[int, ...], voxel: tuple[float, ...]) -> None:
        from scipy import fft

        self.shape = shape
        self.axes = _long_axes(shape)
        highest = 1 / (2 * max(voxel[axis] for axis in self.axes))
        self.frequencies = np.linspace(0, highest, min(shape[axis] for axis in self.axes) // 2 + 1)

        squares = [np.zeros(size) for size in shape]
        tapers = [np.ones(size, np.float32) for size in shape]
        for axis in self.axes:
            frequencies_of = fft.rfftfreq if axis == self.axes[-1] else fft.fftfreq
            squares[axis] = frequencies_of(shape[axis], voxel[axis]) ** 2
            tapers[axis] = np.hanning(shape[axis] + 2)[1:-1].astype(np.float32)
        radii = np.sqrt(reduce(np.add.outer, squares))
        self.numbers = np.rint(radii / self.frequencies[1]).astype(np.intp).ravel()
        self.window = reduce(np.multiply.outer, tapers)

    def sums(self, image: Array, reference: Array, inside: Array | float) -> Array:
        """In each shell: the product of the two spectra, and the square of each."""
        from scipy import fft

        window = self.window * inside
        weight = float(window.sum()) or 1.0
        one, other = (
            fft.rfftn(window * (values - np.vdot(window, values) / weight), axes=self.axes).ravel()
            for values in (image, reference)
        )
        products = ((one * other.conj()).real, np.abs(one) ** 2, np.abs(other) ** 2)
        count = len(self.frequencies)
        return np.array([np.bincount(self.numbers, terms, count)[:count] for terms in products])


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size >= _LEAST_LENGTH]


def _places(length: int, size: int) -> list[slice]:
    """Boxes from end to end. They overlap by up to half, since the window hides their rims."""
    count = min(1 + ceil(2 * (length - size) / size), _MOST_BOXES)
    return [slice(start, start + size) for start in np.linspace(0, length - size, count).round().astype(int).tolist()]


def _falls_to(threshold: float, frequencies: Array, correlation: Array) -> float:
    """The frequency at which it first does so, or else the highest."""
    below = np.flatnonzero(correlation < threshold)
    if not len(below):
        return float(frequencies[-1])
    around = [below[0], max(below[0] - 1, 0)]
    return float(np.interp(threshold, correlation[around], frequencies[around]))
