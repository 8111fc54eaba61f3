"""The forecasts of the stages that work on labels."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

from segmenting import destination
from tomoloom import Whole
from tomoloom.execution.budget import divide
from tomoloom.execution.job import Job
from tomoloom.plugin.scene import arrays_in
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.evaluate.compare import Compare
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.clean import Clean
from tomoloom_plugins.segment.clusters import KMeans, Mixture
from tomoloom_plugins.segment.regions import Regions
from tomoloom_plugins.segment.surfaces.contours import Contours
from tomoloom_plugins.segment.surfaces.mesh import Mesh
from tomoloom_plugins.segment.threshold import Threshold
from tomoloom_plugins.segment.watershed import Watershed


@pytest.mark.parametrize(
    "stage",
    [
        Threshold(),
        KMeans(classes=3),
        Mixture(classes=3, smoothing_voxels=[0, 1]),
        Clean(opening_voxels=1),
        Clean(),
        Watershed(largest_radius_voxels=4),
        Regions(named={"ball": {"radius_mm": (0, 70), "center_mm": (0, 0, 0)}}),
        Mesh(),
        pytest.param(Contours(), marks=pytest.mark.slow),
        Measure(),
        Compare(),
    ],
    ids=lambda stage: stage.name,
)
@pytest.mark.slow
def test_no_block_takes_more_memory_than_forecast_even_in_noise(stage, tmp_path):
    image, written = np.random.default_rng(0).standard_normal((32, 100, 110), np.float32), destination(tmp_path)
    scene = scene_of(image=image, truth=image, labels=np.uint8(image > 0))
    for phase in stage.phases(scene):
        job = Job(phase, scene, destination=written)
        outputs, is_whole = list(arrays_in(phase.describe(scene)).values()), isinstance(phase.access(), Whole)
        division = divide(job, outputs, 10**10, threads=1)
        work = job.whole if is_whole else partial(job.part, slice(0, min(division.piece, 32)), 32)
        work()  # to compile
        tracemalloc.start()
        work()
        peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
        assert peak + sum(array.nbytes for array in job.arrays()) < division.peak_bytes, type(phase).__name__
        scene = scene if phase is stage else apply(phase, scene)
