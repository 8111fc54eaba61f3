"""The phase that marks each voxel, before the air is told from the cavities."""

import numpy as np

from tomoloom import Access, Array, Blocks, Outputs, Scene, in_parallel, like, shares, template
from tomoloom.materials import grown
from tomoloom.meshes import Nominal
from tomoloom_plugins.measure.phase import SLAB, dimensions_of
from tomoloom_plugins.measure.prepare.contrast import Contrast
from tomoloom_plugins.measure.prepare.maps import UNSEEN as PADDING
from tomoloom_plugins.measure.prepare.maps import Maps
from tomoloom_plugins.measure.prepare.restore import is_corrected
from tomoloom_plugins.measure.search.air import AirPhase
from tomoloom_plugins.measure.search.codes import BRIGHT, DIFFUSE, HINT, MATERIAL, UNSEEN, VOID
from tomoloom_plugins.measure.search.designed import mark_designed_air

# These were set on seeds under 3000 of benchmarks/lot. Levels are shares of the material's.
_SHORTEST_PROBE = 3  # voxels
_LONGEST_FIRST_PROBE = 4  # for a blurred image
_PROBE_CELLS = 1.5  # a flaw of this radius shows in the overview
_FLOOR_SIGMAS = 4  # so near to the air's level, a smoothed voxel is void whatever the noise makes of it
_HIGHEST_FLOOR = 0.3
_EXCESS_OVER_SPOT = 1.5  # an inclusion must stand out so many times as much as a pore
_WIDE = 0.22  # the middle of a gap of 2.5 voxels, once smoothed
_LEAST_EXCESS = 0.25  # of an inclusion
_SETTLED_BY_LABELS = 0.15  # on each side of half gray
_DEEPEST_SPECK = 0.4
_LEAST_HEADROOM = 0.1  # over the material, at which inserts are cut off
_HEADROOM_SIGMAS = 2
_DIM = 0.96  # under this, a voxel in an insert's blur is searched for a crack
_BYTES_PER_VOXEL = 16  # by tracemalloc


class Mark(AirPhase):
    def access(self) -> Access:
        return Blocks("z", size=4 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        voxels = scene["labels"][: thickness + 2 * self._halo(scene)].size
        return _BYTES_PER_VOXEL * voxels + 2 * scene["maps"].nbytes

    def describe(self, scene: Scene) -> Outputs:
        """`marks_edges` is how often the rows of each slice enter or leave a void."""
        labels = scene["labels"]
        edges = template({"z": len(labels), "count": 1}, np.int64, {"z": labels.z})  # along z alone, it is one chunk
        return {"marks": like(labels, np.uint8), "marks_edges": edges}

    def run(self, block: slice, scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.prepare.faces import without_faces
        from tomoloom_plugins.measure.prepare.flatten import flattened, interpolated, smoothed
        from tomoloom_plugins.measure.search.skin import MARGIN, mark_skin
        from tomoloom_plugins.measure.search.voids import mark_zones

        contrast = Contrast.of(scene)
        maps = Maps.of(scene, self.cells(scene))
        halo = self._halo(scene)
        seen = slice(max(block.start - halo, 0), min(block.stop + halo, len(scene["labels"])))
        own = slice(block.start - seen.start, block.stop - seen.start)
        layers = np.arange(seen.start, seen.stop) // maps.factors[0]
        searches = self.searches(scene)

        if searches:
            image = self.image(scene).variable[seen].values
            gray = flattened(image, seen.start, maps, contrast.defect, contrast.scale)
            is_padding = _is_padding(image[own], block, maps)
            del image
        else:
            gray = (~self.is_defect_class(scene, seen)).astype(np.float32)
        smooth = smoothed(gray)
        has_skin = searches and not self.label and not maps.is_porous
        if has_skin:
            near = slice(max(own.start - MARGIN, 0), own.stop + MARGIN)
            folded, is_skin = without_faces(gray, smooth, near, layers, maps, contrast.blur)
        if searches and self.labels_are == "chosen":
            lean = np.where(self.is_defect_class(scene, block), np.float32(-1), np.float32(1))
            settled = np.inf if self.label else _SETTLED_BY_LABELS
            gray[own] += settled * lean
        marks = np.zeros(gray.shape, np.uint8)
        near_pores = grown(gray < 0.5, 2) if maps.is_porous and searches else None
        marks[own] = self._voids(gray[own], smooth[own], layers[own], maps, contrast, searches)
        without_inserts = smooth
        if searches and not self.label and is_corrected(scene):
            without_inserts = _without_inserts(gray, marks, contrast)
        del gray
        if self.label > 1:  # the air around the part is not what surrounds an inclusion
            marks[own][scene["labels"].variable[block].values == 0] = BRIGHT
        if searches:
            self._search(without_inserts, marks, own, layers, maps, contrast, scene)
            if not self.label:
                _mark_dense(smooth, marks, own)
            del smooth, without_inserts
            if has_skin:
                within = slice(own.start - near.start, own.stop - near.start)
                mark_skin(smoothed(folded), is_skin, marks[near], within, layers[near], maps, contrast)
            if near_pores is not None:  # the thin walls between them are dim, and would join them all
                marks[near_pores & (marks >= HINT) & (marks < VOID)] = MATERIAL
            if is_padding is not None:
                marks[own][is_padding] = UNSEEN
        near_layers = slice(max(layers[own][0] - 1, 0), layers[own][-1] + 2)
        if maps.zones[near_layers].any():
            mark_zones(marks[own], interpolated(maps.zones, marks[own].shape, block.start, maps.factors))
        if not self.label and (nominal := Nominal.of(scene)):
            mark_designed_air(marks[own], block, self.grid(scene), nominal, self.erosion(scene) + 1)
        edges = [np.count_nonzero(np.diff(plane.ravel() >= DIFFUSE)) for plane in marks[own]]
        return {"marks": marks[own], "marks_edges": np.array(edges)[:, None]}

    def _voids(
        self, gray: Array, smooth: Array, layers: Array, maps: Maps, contrast: Contrast, searches: bool
    ) -> Array:
        from tomoloom_plugins.measure.search.voids import first_marks

        noise = contrast.smooth_noise if searches else 0
        gate = ceiling = np.full_like(maps.noise, np.inf)
        floor = -np.inf
        if searches:
            gate = 1 - np.minimum(contrast.significant(maps.noise), _DEEPEST_SPECK)
        if searches and contrast.is_noisy:
            floor = min(_FLOOR_SIGMAS * noise, _HIGHEST_FLOOR)
        if searches and not self.label:
            of_artifacts = _EXCESS_OVER_SPOT * contrast.significant(maps.noise) + maps.tolerance / 2
            ceiling = 1 + np.maximum(_LEAST_EXCESS, of_artifacts)
        wide = -np.inf if self.label else min(_WIDE + 2 * noise, 0.5)
        return first_marks(gray, smooth, layers, maps.factors, maps.place, maps.ground, gate, ceiling, floor, wide)

    def _search(
        self, smooth: Array, marks: Array, own: slice, layers: Array, maps: Maps, contrast: Contrast, scene: Scene
    ) -> None:
        from tomoloom_plugins.measure.search.valleys import lines, mark_valleys

        along, across = lines(dimensions_of(scene["labels"].shape))
        probes = np.rint(np.multiply.outer(self._radii(scene, contrast.blur), along)).astype(np.int64)
        slices = np.arange(own.start, own.stop)
        noise = np.float32(contrast.smooth_noise) * maps.noise
        spot = contrast.significant(maps.noise)
        cells = np.stack([noise, spot, maps.tolerance, maps.overlooked, maps.cone], axis=-1, dtype=np.float32)

        def search(some: slice) -> None:
            mark_valleys(smooth, marks, slices[some], layers, maps.factors, cells, along, across, probes, contrast.blur)

        in_parallel(search, shares(len(slices)))

    def _radii(self, scene: Scene, blur: float) -> list[float]:
        """Of the probes. They double until the overview's cells can show a flaw of that size."""
        beyond_blur = 3 * blur + 1
        radii = [float(np.clip(beyond_blur, _SHORTEST_PROBE, _LONGEST_FIRST_PROBE)), 2.0 * _SHORTEST_PROBE]
        while radii[-1] < _PROBE_CELLS * self.cells(scene).factors[2]:
            radii.append(2 * radii[-1])
        return radii

    def _halo(self, scene: Scene) -> int:
        """The longest probe with the smoothing, or the reach of the search under the faces."""
        from tomoloom_plugins.measure.prepare.faces import REACH
        from tomoloom_plugins.measure.search.skin import MARGIN

        if not self.is_gray:
            return 1
        return max(int(self._radii(scene, np.inf)[-1]) + 1, REACH + MARGIN)


def _without_inserts(gray: Array, marks: Array, contrast: Contrast) -> Array:
    """The smoothed image with the inserts cut off. Bright `marks` that are dim in it are changed to material."""
    from tomoloom_plugins.measure.prepare.flatten import smoothed

    brightest = 1 + max(_LEAST_HEADROOM, _HEADROOM_SIGMAS * contrast.noise)
    smooth = smoothed(np.minimum(gray, np.float32(brightest)))
    marks[(marks == BRIGHT) & (smooth < _DIM)] = MATERIAL
    return smooth


def _mark_dense(smooth: Array, marks: Array, own: slice) -> None:
    from tomoloom_plugins.measure.search.valleys import mark_dense

    slices = np.arange(own.start, own.stop)
    in_parallel(lambda some: mark_dense(smooth, marks, slices[some]), shares(len(slices)))


def _is_padding(image: Array, block: slice, maps: Maps) -> Array | None:
    """The voxels of the padding's value in the cells along its edge, which the map does not call padding."""
    from tomoloom_plugins.measure.prepare.flatten import interpolated

    padded = maps.place == PADDING
    if not padded.any() or max(maps.factors) == 1:
        return None
    is_blank = (image == maps.padding) | ~np.isfinite(image)
    return is_blank & (interpolated(grown(padded), image.shape, block.start, maps.factors) > 0)
