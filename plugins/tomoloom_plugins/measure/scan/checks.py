"""The phases of `measure` that judge the scan. They look at the data alone, so they hold for every method."""

from tomoloom import Doubt, Outputs, Scene, Stage, by_name
from tomoloom.inversion import ScanSample, each_circle


def scan_checks(scene: Scene) -> list[Stage]:
    """There are none for a volume that was read as such, or for an image that is not from CT."""
    is_from_ct = scene.is_made_from("image", "data") and "geometry" in scene and "model" not in scene
    if not is_from_ct or scene["data"].attrs["quantity"] != "line_integrals":
        return []
    if "view_records" in scene or "view_records" in scene.retired:
        return [_JudgeScan()]
    # Line integrals need no `normalize`, but it is the one that judges single views. It leaves them as they are.
    normalize = by_name(Stage, "stage", "", {"normalize": {"leave_out": False}}, None)
    return [*normalize.phases(scene), _JudgeScan()]


class _JudgeScan(Stage):
    name = "measure"

    def describe(self, scene: Scene) -> Outputs:
        return {"motion": Doubt("")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        from tomoloom_plugins.measure.scan.rays import sinograms_bytes

        return ScanSample.memory(scene["geometry"]) + sinograms_bytes(scene["geometry"])

    def run(self, scene: Scene) -> Outputs:
        return {name: doubt for circle in each_circle(scene) for name, doubt in self._doubts(circle).items()}

    def _doubts(self, scene: Scene) -> dict[str, Doubt]:
        from tomoloom_plugins.measure.scan.motion import disagreement_doubts

        sample = ScanSample(scene)
        doubts = sample.doubts()
        if not sample.explains_disagreement(doubts):
            doubts |= sample.not_yet_raised(disagreement_doubts(scene["data"].variable, sample.runs, scene["geometry"]))
        return doubts
