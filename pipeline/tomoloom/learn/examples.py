"""The slices that a network trains on, or is applied to."""

from dataclasses import dataclass, replace
from typing import Any, Self

from tomoloom.base.threads import spans
from tomoloom.base.types import Array
from tomoloom.learn.card import Card
from tomoloom.learn.footprint import slices_at_once
from tomoloom.learn.slices import back_projected, sinograms_of
from tomoloom.operators.geometry import Geometry


@dataclass(frozen=True)
class Examples:
    """Arrays with one slice for each example along their first axis, in their own units.

    Those that a network neither takes nor learns may be missing.
    """

    data: Array | None = None
    """Sinograms, as (slice, angle, column)."""
    image: Array | None = None
    """The filtered back-projection, or the image to work on."""
    noise: Array | None = None
    """The standard deviation of each image's noise, as (slice, 1, 1)."""
    truth: Array | None = None
    labels: Array | None = None

    def __getitem__(self, index: Any) -> Self:
        return replace(self, **{name: array[index] for name, array in self.arrays().items()})

    def __len__(self) -> int:
        return len(next(iter(self.arrays().values())))

    def arrays(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @property
    def pixels(self) -> int:
        """In the largest slice of one example."""
        return max(array[0].size for array in self.arrays().values())

    def batches(self) -> list[Self]:
        return [self[span] for span in spans(len(self), slices_at_once(self.pixels))]

    def with_scan(self, data: Array, geometry: Geometry, card: Card) -> Self:
        """With the sinograms of (angle, row, column) line integrals, and their back-projection where it is needed."""
        sinograms = sinograms_of(data, geometry)
        truth = self.truth
        if card.any_contrast:
            gains = card.gains(sinograms)
            sinograms = sinograms * gains
            truth = None if truth is None else truth * gains
        # Without a truth, the back-projection tells the size of the image's values.
        needs_image = card.network.needs_fbp or truth is None
        image = back_projected(sinograms, geometry) if needs_image else None
        return replace(self, data=sinograms, image=image, truth=truth)
