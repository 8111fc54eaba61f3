"""Takes a step through its phases, and notes what they ask for. Planning, running and testing all go through here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tomoloom.execution.axes import require_description
from tomoloom.execution.job import Job, arguments
from tomoloom.plugin.origins import Origin, Subject, subject_of_step
from tomoloom.plugin.scene import Outputs, Scene
from tomoloom.plugin.stage import Stage

Performer = Callable[[Job, Outputs | None, int], dict[str, Any]]
"""Takes a phase, what it describes and its number, and gives its outputs."""


@dataclass(frozen=True)
class Product:
    """What a step gave, and from what."""

    outputs: dict[str, Any]
    sources: list[str]
    """The names that its methods took as arguments, or that it took from the scene to describe itself."""
    sees_all: bool
    """It is handed the whole scene while it runs, and so may have looked at anything."""

    def origin(self, id: str, stage: Stage, scene: Scene) -> Origin:
        sources = {name: origin for name, origin in scene.origins.items() if name in self.sources}
        seen = scene.origins if self.sees_all else sources
        subject = Subject.NONE if stage.outlives_inputs else subject_of_step(self.outputs, seen)
        return Origin(id, stage.name, sources, subject)

    def scene_after(self, id: str, stage: Stage, scene: Scene) -> Scene:
        return scene.after(self.origin(id, stage, scene), self.outputs)


def through_phases(id: str, job: Job, perform: Performer, count: int | None = None) -> Product:
    """Each phase sees the outputs of those before it. One that describes no output at all is passed over.

    With `count`, it stops after so many phases.
    """
    asked: set[str] = set()
    product = Product({}, [], sees_all=False)
    scene = job.scene
    for number, phase in enumerate(job.stage.phases(scene.watched(asked))[:count]):
        if product.outputs:
            scene = product.scene_after(id, job.stage, job.scene)
        described = phase.describe(scene.watched(asked))
        require_description(phase.name, described)
        if described == {}:
            continue
        taken = arguments_of(phase)
        asked |= taken
        if described is None and "scene" in taken:
            asked |= set(scene.origins)
        outputs = perform(replace(job, stage=phase, scene=scene), described, number)
        # A name that an earlier phase gave is the step's own, and no longer that of the scene before it.
        sources = {*product.sources, *(asked - product.outputs.keys())} & job.scene.origins.keys()
        product = Product(product.outputs | outputs, sorted(sources), product.sees_all or "scene" in taken)
    return product


def arguments_of(phase: Stage) -> set[str]:
    """Those of `run`, and of `combine` if it has one."""
    methods = [getattr(phase, name) for name in ("run", "combine") if hasattr(phase, name)]
    return {name for method in methods for name in arguments(method)}


def asked_by(stage: Stage, scene: Scene) -> set[str]:
    """The arguments of all its phases."""
    return {name for phase in stage.phases(scene) for name in arguments_of(phase)}
