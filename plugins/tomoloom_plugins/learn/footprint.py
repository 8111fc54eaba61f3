"""The memory that networks take, roughly."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tomoloom.learn import PIXELS_AT_ONCE, Block, Card, Network


@cache
def torch_bytes() -> int:
    """Importing it takes far more if it was built for CUDA, as PyPI's is on Linux, even without a GPU."""
    spec = find_spec("torch")
    has_cuda = spec and spec.origin and any(Path(spec.origin).with_name("lib").glob("*torch_cuda*"))
    return 550_000_000 if has_cuda else 200_000_000


def activation_bytes(card: Card, pixels: int, rays: int, kept: bool = False) -> int:
    """Of one layer's features for one slice or, if they are `kept` for training, of one layer in each block."""

    def features(block: Block) -> float:
        is_unet = not isinstance(block, Network) or block.kind in ("unet", "primal_dual", "denoiser")
        splines = 4 if block.activation == "spline" else 1
        return splines * (block.widths[0] / block.fold**2 * (1 + kept * block.depth) if is_unet else block.widths[0])

    network = card.network
    repeats = network.iterations if kept and network.kind in ("descent", "ista", "primal_dual") else 1
    in_image = repeats * features(network) + sum(features(part) for part in (network.start, card.task) if part)
    in_data = repeats * (2 + network.dual_width / network.fold**2) + (features(card.task) if card.task else 0)
    return int(4 * (pixels * in_image + rays * in_data))


def working_bytes(card: Card, pixels: int, rays: int) -> int:
    """To apply a network, which takes small slices several at a time."""
    at_once = max(1, PIXELS_AT_ONCE // max(pixels, rays))
    return torch_bytes() + 6 * at_once * activation_bytes(card, pixels, rays)
