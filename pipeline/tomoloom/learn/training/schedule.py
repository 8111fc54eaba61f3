"""The settings of a training. They need no PyTorch."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from tomoloom.plugin.params import Params


class Schedule(Params):
    """How a network is trained."""

    steps: int = Field(1000, ge=1)
    """How many steps the optimizer takes, each on one batch."""
    batch: int = Field(4, ge=1, le=4096)
    """Slices or patches in each step."""
    patch: int | None = Field(None, ge=8)
    """Train on squares of this many pixels a side. It is for networks that do not use the data."""
    flips: bool = False
    """Turn and mirror the images at random. It is for networks that do not use the data, and views from all sides."""
    learning_rate: float = Field(0.003, gt=0, le=1)
    """The learning rate at its peak. It falls to zero by the last step."""
    weight_decay: float = Field(0.05, ge=0, le=1)
    """The weight decay of the convolutions between many channels."""
    spline_penalty: NonNegativeFloat = 1e-4
    """The weight of the second-order total variation of spline activations in the loss."""
    loss: Literal["truth", "data"] = "truth"
    """The image's error against the truth, or its error on views that the network is not given."""
    tv_weight: NonNegativeFloat = 0.1
    """The weight of the image's total variation in `loss: data`, as a share of the root of the error."""
