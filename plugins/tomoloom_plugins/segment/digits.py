"""Numbers as CSV text. Python's own formatting takes ten times as long as finding the outlines that it writes."""

import numpy as np

from tomoloom import Array, kernel

_COMMA, _MINUS, _POINT, _ZERO, _NEWLINE = b",-.0\n"


@kernel
def csv_lines(table: Array, decimals: Array) -> Array:
    """Each column has so many decimals. The text is written from its end."""
    scales, ten = 10.0**decimals, np.uint64(10)
    longest = 4 + max(decimals.max(), int(np.log10(1 + np.abs(table).max() * scales.max())) + 1)
    text, at = np.empty(table.size * longest, np.uint8), table.size * longest
    for row in range(len(table) - 1, -1, -1):
        for column in range(len(decimals) - 1, -1, -1):
            at -= 1
            text[at] = _NEWLINE if column == len(decimals) - 1 else _COMMA
            left, place = np.uint64(abs(table[row, column]) * scales[column] + 0.5), -decimals[column]
            is_negative = table[row, column] < 0 and left > 0
            while left or place <= 0:
                text[at - 1], left, at, place = _ZERO + np.uint8(left % ten), left // ten, at - 1, place + 1
                if place == 0:
                    text[at - 1], at = _POINT, at - 1
            if is_negative:
                text[at - 1], at = _MINUS, at - 1
    return text[at:]
