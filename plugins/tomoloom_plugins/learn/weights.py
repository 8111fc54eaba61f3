"""Where a stage finds its weights: among the shipped ones, in a file, or with an earlier `train` step."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import xarray as xr
from pydantic import BeforeValidator, Field

from tomoloom import Destination, InputError, Params, Scene, suggestion, template
from tomoloom.learn import Card

if TYPE_CHECKING:
    from tomoloom.learn import TrainedNetwork

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.safetensors"))}
TRAINED = "trained"
SELF = "self"


def _name_or_path(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return str(given) if given in (*SHIPPED, TRAINED, SELF) else Path(given)


Weights = Annotated[str | Path, Field(union_mode="smart"), BeforeValidator(_name_or_path)]
FileName = Annotated[str, Field(pattern=r"^[\w-]{1,100}$")]


class UsesWeights(Params):
    """The base of a stage or prior that applies weights. It puts their file and their network into a step's key."""

    weights: Weights

    def files(self) -> list[Path]:
        return [] if self.weights in (TRAINED, SELF) else [_path_of(self.weights)]

    def code_used(self) -> list[type]:
        """`trained` weights come from an earlier step, whose key covers their network."""
        if self.weights in (TRAINED, SELF):
            return super().code_used()
        return [*super().code_used(), *_network_classes(card_of(self.weights, Scene()))]


def require_pytorch() -> None:
    if not (find_spec("torch") and find_spec("safetensors")):
        raise InputError('it needs PyTorch: in a clone of tomoloom, run pip install ".[learn]"')


def card_of(weights: str | Path, scene: Scene) -> Card:
    require_pytorch()
    if weights == SELF:
        raise InputError("only the stage learned trains on the scan at hand: name other weights than `self`")
    if weights == TRAINED:
        if "weights" not in scene:
            raise InputError("`trained` are the weights of an earlier train step, and there is none")
        return Card.model_validate_json(scene["weights"].attrs["card"])
    path = _path_of(weights)
    if not path.is_file():
        raise InputError(
            f"the weights {path} are no file, and no shipped name. {suggestion(path.name, [*SHIPPED, SELF])}"
        )
    return Card.read(path)


def load(weights: str | Path, scene: Scene) -> "TrainedNetwork":
    """All blocks of a step get the same one."""
    card = card_of(weights, scene)
    content = scene["weights"].values.tobytes() if weights == TRAINED else _path_of(weights).read_bytes()
    return _loaded(card.model_dump_json(), content, _network_classes(card))


def describe_weights(card: Card) -> xr.DataArray:
    return template({"byte": 1}, np.uint8, card=card.model_dump_json())


def as_variable(card: Card, content: bytes) -> xr.DataArray:
    """The content of a weights file, as later steps find it under `trained`."""
    return xr.DataArray(np.frombuffer(content, np.uint8), dims="byte", attrs={"card": card.model_dump_json()})


def target_of(name: str, out: Path) -> Path:
    return out / f"{name}.safetensors"


def save(content: bytes, name: str, destination: Destination | None) -> None:
    """Into the result folder, if there is one."""
    if destination:
        with destination.writing(target_of(name, destination.out)) as draft:
            draft.write_bytes(content)


@lru_cache(2)
def _loaded(card: str, content: bytes, classes: tuple[type, ...]) -> "TrainedNetwork":
    """`classes` is only for the cache: a network that was registered anew must be built anew."""
    from tomoloom.learn import TrainedNetwork

    return TrainedNetwork(Card.model_validate_json(card), content)


def _network_classes(card: Card) -> tuple[type, ...]:
    return tuple(type(part) for part in card.network.parts())


def _path_of(weights: str | Path) -> Path:
    return SHIPPED[weights] if isinstance(weights, str) else weights
