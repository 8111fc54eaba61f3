"""The stage `correct`."""

from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.correct.stage import Correcting


class Correct(Correcting):
    """Find what this scan needs, and correct that and nothing else."""

    name = "correct"

    def corrections(self) -> list[type[Correction]]:
        return []
