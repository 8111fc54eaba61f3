"""A glance at a TIFF's first page. Parsing it in full takes longer than reading a small image does."""

import struct
from io import FileIO
from typing import Any, NamedTuple

_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}
_OFFSETS, _LENGTHS, _JPEG_TABLES = 273, 279, 347
# Width, height, bits, compression, photometry, fill order, samples, rows per strip, planes, predictor, number format.
_CODING = (256, 257, 258, 259, 262, 266, 277, 278, 284, 317, 339)
_WHOLE_NUMBERS = {3: "H", 4: "I"}
_FIRST_BYTES = 4096


class Strips(NamedTuple):
    coding: tuple[Any, ...]
    """Pages with the same one have the same size and type, and are decoded alike."""
    offsets: tuple[int, ...]
    lengths: tuple[int, ...]


def strips_of(file: FileIO) -> Strips | None:
    """None for what is out of the ordinary: a BigTIFF, tiles, JPEG, or damage."""
    head = file.read(_FIRST_BYTES)

    def at(start: int, count: int) -> bytes:
        if start + count <= len(head):
            return head[start : start + count]
        file.seek(start)
        return file.read(count)

    def numbers(kind: int, count: int, value: bytes) -> tuple[int, ...]:
        size = struct.calcsize(layout := f"{order}{min(count, 2**16)}{_WHOLE_NUMBERS[kind]}")
        return struct.unpack_from(layout, value if size <= 4 else at(struct.unpack(f"{order}I", value)[0], size))

    try:
        order = _BYTE_ORDERS[head[:4]]
        (start,) = struct.unpack_from(f"{order}I", head, 4)
        (count,) = struct.unpack(f"{order}H", at(start, 2))
        tags = {entry[0]: entry[1:] for entry in struct.iter_unpack(f"{order}HHI4s", at(start + 2, 12 * count))}
        strips = Strips((order, *map(tags.get, _CODING)), numbers(*tags[_OFFSETS]), numbers(*tags[_LENGTHS]))
    except (KeyError, struct.error):
        return None
    return strips if all(strips.lengths) and _JPEG_TABLES not in tags else None
