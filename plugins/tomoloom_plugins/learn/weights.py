"""Where a stage finds its weights: among the shipped ones, in a file, or with an earlier `train` step."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from tomoloom import InputError, Scene, suggestion
from tomoloom.learn import Card, read_card, require_extra

if TYPE_CHECKING:
    from tomoloom.learn import Model

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.safetensors"))}
TRAINED = "trained"


def _name_or_path(given: Any) -> Any:
    return (str(given) if given in (*SHIPPED, TRAINED) else Path(given)) if isinstance(given, str) else given


Weights = Annotated[str | Path, Field(union_mode="smart"), BeforeValidator(_name_or_path)]


def files_of(weights: str | Path | None) -> list[Path]:
    return [] if weights in (None, TRAINED) else [SHIPPED[weights] if isinstance(weights, str) else weights]


def card_of(weights: str | Path, scene: Scene) -> Card:
    require_extra()
    if weights == TRAINED:
        if "weights" not in scene:
            raise InputError("`trained` are the weights of an earlier train step, and there is none")
        return Card.model_validate_json(scene["weights"].attrs["card"])
    (path,) = files_of(weights)
    if not path.is_file():
        raise InputError(f"the weights {path} are no file, and no shipped name. {suggestion(path.name, SHIPPED)}")
    return read_card(path)


def model_of(weights: str | Path, scene: Scene) -> "Model":
    """It is shared, so it is not for training."""
    content = scene["weights"].values.tobytes() if weights == TRAINED else files_of(weights)[0].read_bytes()
    return _loaded(card_of(weights, scene).model_dump_json(), content)


@lru_cache(2)
def _loaded(card: str, content: bytes) -> "Model":
    from tomoloom.learn import Model

    return Model.loaded(Card.model_validate_json(card), content)
