"""Stages that prepare projections for reconstruction."""

from tomoloom import hookimpl
from tomoloom_plugins.preprocess.beam_hardening import BeamHardening
from tomoloom_plugins.preprocess.correct.correct import Correct, CorrectAxis, CorrectMotion
from tomoloom_plugins.preprocess.crop import Bin, Crop
from tomoloom_plugins.preprocess.find_center import FindCenter
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.preprocess.paganin import Paganin
from tomoloom_plugins.preprocess.remove_rings import RemoveRings


@hookimpl
def tomoloom_components() -> list[type]:
    return [Normalize, Correct, CorrectAxis, CorrectMotion, FindCenter, RemoveRings, Crop, Bin, BeamHardening, Paganin]
