"""The stage `correct`, and the stages that make one kind of its corrections to the geometry."""

from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.correct.stage import Correcting


class Correct(Correcting):
    """Find what this scan needs, and correct that and nothing else.

    It finds the center, the detector's roll and height, the axis' lean, how the part drifted or shook, beam hardening
    and scatter. It keeps a correction only if the data bear it out, and reports each with pictures.
    """

    name = "correct"
    aligns = ("axis", "motion")
    removes_rings = True

    def corrections(self) -> list[type[Correction]]:
        from tomoloom_plugins.preprocess.correct.hardening import Hardening
        from tomoloom_plugins.preprocess.correct.starved_rays import StarvedRays

        return [StarvedRays, Hardening]


class CorrectAxis(Correcting):
    """Find and correct the center, the detector's roll and height, and the axis' lean."""

    name = "correct_axis"
    aligns = ("axis",)


class CorrectMotion(Correcting):
    """Find the center, and how the part drifted or shook, and move each view back."""

    name = "correct_motion"
    aligns = ("motion",)
