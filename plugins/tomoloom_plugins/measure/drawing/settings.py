"""The parameter `drawing` of `measure`."""

import re
from math import inf
from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from tomoloom import Params

_TAKEN = ("defect", "open", "body", "nest", "mismatch", "cluster", "triangle")  # these begin the names of other counts


class Drawing(Params):
    """The values by which drawings limit porosity.

    They cover pores, cracks, sponge and powder, and a size is the greatest extent. They need three slices and a pixel
    size. No conformity with any standard is claimed.

    - `area_porosity_percent` is the void's share of the worst square, in a section of any direction. Defects are taken
      for ellipsoids.
    - `size_to_wall_percent` is the worst size over the wall, which is the largest ball in the part that covers the
      defect's middle.
    - `largest_nest_mm` is the size of the largest nest or lone defect, and `nest_count` counts the nests.
    - A class such as `medium` gives `medium_count`. A defect near either end may count or not, which can lead to
      `review`. A class that starts under the detection limit is a doubt.
    """

    square_mm: PositiveFloat | None = None
    """The side of the reference square. In a thinner wall, and by default, it is the wall's thickness."""
    size_classes_mm: dict[str, PositiveFloat | tuple[PositiveFloat, PositiveFloat]] = Field(
        default_factory=dict, max_length=16
    )
    """Named ranges of a defect's greatest extent, such as `{medium: [0.5, 1], large: 1}`. One number is a lower end."""
    nest_gap_mm: PositiveFloat | None = None
    """Defects with less material between them form a nest. By default it is the smaller one's extent."""

    @model_validator(mode="after")
    def _usable_classes(self) -> Self:
        for name, (least, most) in self.classes.items():
            if not re.fullmatch(r"[A-Za-z]\w{0,40}", name, re.ASCII) or name.rpartition("_")[2] in _TAKEN:
                raise ValueError(f"`{name}` cannot name a size class: use letters, digits and _, but not {_TAKEN}")
            if least >= most:
                raise ValueError(f"the size class `{name}` must rise, as in [0.5, 1]")
        return self

    @property
    def classes(self) -> dict[str, tuple[float, float]]:
        return {name: ends if isinstance(ends, tuple) else (ends, inf) for name, ends in self.size_classes_mm.items()}

    @property
    def value_names(self) -> list[str]:
        counts = [f"{name}_count" for name in self.classes]
        return ["area_porosity_percent", "size_to_wall_percent", "largest_nest_mm", "nest_count", *counts]
