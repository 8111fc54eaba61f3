"""The memory that PyTorch and a network take, roughly."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

PIXELS_AT_ONCE = 2**17  # small slices go through a network together, up to this many pixels; a plain choice

# Importing PyTorch was measured to take 530 MB when it is built for CUDA, and 215 MB when it is not.
_CUDA_BUILD_BYTES = 550_000_000
_CPU_BUILD_BYTES = 200_000_000

# How many float32 arrays of the widest layer's size exist at once. Both are estimates.
_LAYERS_TO_APPLY = 6
_LAYERS_TO_TRAIN = 8


@cache
def torch_bytes() -> int:
    """PyPI's build for Linux is one for CUDA, and takes its memory even without a GPU."""
    spec = find_spec("torch")
    if spec and spec.origin and any(Path(spec.origin).with_name("lib").glob("*torch_cuda*")):
        return _CUDA_BUILD_BYTES
    return _CPU_BUILD_BYTES


def slices_at_once(pixels: int) -> int:
    return max(1, PIXELS_AT_ONCE // pixels)


def peak_bytes(features: float, training: bool) -> int:
    """With PyTorch's own, for a batch whose widest layer holds so many numbers."""
    layers = _LAYERS_TO_TRAIN if training else _LAYERS_TO_APPLY
    return torch_bytes() + int(4 * layers * features)
