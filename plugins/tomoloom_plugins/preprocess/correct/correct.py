"""The stage `correct`, and the stages that make one kind of its corrections to the geometry."""

from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.correct.stage import Correcting


class Correct(Correcting):
    """Find what this scan needs, and correct that and nothing else.

    It finds the center, the detector's roll and height, the axis' lean, how the part drifted or shook, beam hardening
    and scatter. It keeps a correction only if the data bear it out, and reports each with pictures.

    It reconstructs a coarse copy, about 128 voxels wide, and matches the edges in each view to that image's projection.

    | Fault | Values | Stage of its own |
    |---|---|---|
    | The center. A stated one stays unless another fits better | `center` | `find_center` |
    | The detector's roll | `roll_deg` | `correct_axis` |
    | The axis' lean, up to 4°, or the detector's height | `lean_deg`, `source_row` | `correct_axis` |
    | Drift, slips and jitter | `drift_pixels`, `jitter_pixels`, `view_shifts` | `correct_motion` |
    | Rings that exceed the flats' noise | | `remove_rings` |
    | Scatter, hardening and metal | `scatter_percent`, `cupping_percent` | `beam_hardening` |

    A roll and motion are undone by cubic interpolation, so shifts under 0.12 pixel are left alone. A lean and a raised
    detector both move the row that is level with the source, and cannot be told apart. A parallel beam that leans
    becomes a cone beam with a very distant source, so put `paganin` before `correct`.

    A part that tips, and angles that are stretched, cannot be corrected and are doubted. A long bar without flaws shows
    no lean and no motion along the axis. Helices and other stated trajectories pass unchanged. Stacked cone-beam scans,
    and a scan with spoiled views or under half a turn, get only their center.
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
