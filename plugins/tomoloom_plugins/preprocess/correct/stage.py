"""The base of the stages that fit corrections on a coarse copy of a scan, and then stream the corrected views."""

from pydantic import PrivateAttr

from tomoloom import Access, Geometry, Note, Outputs, Scene, Stage, Streamed, Value, like
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan, coarse_bytes
from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.correct.pictures import before_and_after
from tomoloom_plugins.preprocess.correct.projections import Projections

_COARSE_COPIES = 10  # that a fit may hold
_BLOCK_COPIES = 6  # while a block of views is corrected


class Correcting(Stage):
    def corrections(self) -> list[type[Correction]]:
        """In the order in which they are fitted and applied."""
        return []

    def phases(self, scene: Scene) -> list[Stage]:
        scene.line_integrals()
        if not scene["geometry"].is_circular:
            return [_LeaveAlone()]
        return [self, _Apply(of=self)]

    def describe(self, scene: Scene) -> Outputs:
        return {"residual_percent": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _COARSE_COPIES * coarse_bytes(scene["geometry"])

    def run(self, scene: Scene, geometry: Geometry) -> Outputs:
        scan = CoarseScan.of(Projections.of(scene["data"], geometry))
        outputs: Outputs = {}
        for kind in self.corrections():
            correction = kind.fitted(scan)
            if correction is None:
                continue
            corrected = correction.on_coarse(scan)
            if correction.improves(scan, corrected):
                outputs |= correction.stored() | correction.findings()
                outputs[f"{kind.name}_pictures"] = before_and_after(kind.title, scan, corrected)
                scan = corrected
        return outputs | {"residual_percent": Value(100 * scan.disagreement)}


class _Apply(Stage):
    """It reads the views by itself, since only the fit tells which rows each corrected one is made from."""

    name = "correct"
    of: Correcting
    _corrected: Projections | None = PrivateAttr(None)

    def access(self) -> Access:
        return Streamed(reports=False)

    def describe(self, scene: Scene) -> Outputs:
        return {"data": like(scene["data"], **scene["data"].attrs)} if self._kept(scene) else {}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _BLOCK_COPIES * block_bytes

    def run(self, scene: Scene, block: slice, rows: slice) -> Outputs:
        if self._corrected is None:
            whole = Projections.of(scene["data"], scene["geometry"])
            for kind in self._kept(scene):
                whole = kind.restored(scene).on_whole(whole)
            self._corrected = whole
        return {"data": self._corrected[block, rows]}

    def __getstate__(self) -> dict[str, object]:
        """Each worker loads the corrections for itself."""
        return {**super().__getstate__(), "__pydantic_private__": {"_corrected": None}}

    def _kept(self, scene: Scene) -> list[type[Correction]]:
        """By this step, and not by an earlier one."""
        return [kind for kind in self.of.corrections() if scene.came_with(kind.stored_names()[0], "residual_percent")]


class _LeaveAlone(Stage):
    name = "correct"

    def describe(self, scene: Scene) -> Outputs:
        return {"not_corrected": Note("")}

    def run(self) -> Outputs:
        return {"not_corrected": Note("The scan was left as it is, since only circular scans can be corrected.")}
