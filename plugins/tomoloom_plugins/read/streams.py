"""Compressed files, which can be decoded only forward."""

import io
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_MOST_DECODERS = 4  # a plain choice: blocks start in their order, and few overtake each other
_PIECE_BYTES = 2**20


class Decoders:
    """Keeps decoders open where they stopped, so that each block goes on from there and not from the file's start."""

    def __init__(self, open_file: Callable[[], Any]) -> None:
        self._open_file = open_file
        self._idle: list[Any] = []
        self._lock = threading.Lock()
        weakref.finalize(self, _close_all, self._idle)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Decoders, (self._open_file,)

    @contextmanager
    def before(self, position: int) -> Iterator[Any]:
        """The decoder that is nearest before this position. It is kept unless it has been closed."""
        with self._lock:
            behind = [file for file in self._idle if file.tell() <= position]
            if behind:
                file = max(behind, key=lambda file: file.tell())
                self._idle.remove(file)
            else:
                file = self._open_file()
            try:
                yield file
            except BaseException:
                file.close()
                raise
            if not file.closed:
                self._idle.append(file)
            if len(self._idle) > _MOST_DECODERS:
                self._idle.pop(0).close()


def _close_all(files: list[Any]) -> None:
    for file in files:
        file.close()


class Inflated(io.RawIOBase):
    """The zlib or gzip stream that starts at an offset of a file. The standard library has no such file for zlib."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self._file = path.open("rb")
        self._file.seek(offset)
        self._is_gzip = self._file.peek(2)[:2] == b"\x1f\x8b"
        self._decoder = self._new_decoder()
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        """Only forward."""
        while self._position < position and self._next(position - self._position):
            pass
        return self._position

    def readinto(self, buffer: Any) -> int:
        free = memoryview(buffer).cast("B")
        start = self._position
        while len(free) and (piece := self._next(len(free))):
            free[: len(piece)] = piece
            free = free[len(piece) :]
        return self._position - start

    def close(self) -> None:
        self._file.close()
        super().close()

    def _new_decoder(self) -> Any:
        from isal import isal_zlib  # twice as fast as zlib

        with_gzip_header = 16 if self._is_gzip else 0
        return isal_zlib.decompressobj(isal_zlib.MAX_WBITS + with_gzip_header)

    def _next(self, most: int) -> bytes:
        """Empty only at the end of the stream, whose checksum has then been checked."""
        while True:
            if self._decoder.eof:
                packed = self._decoder.unused_data or self._file.read(_PIECE_BYTES)
                if not (self._is_gzip and packed.strip(b"\0")):  # gzip may go on with another member
                    return b""
                self._decoder = self._new_decoder()
            else:
                packed = self._decoder.unconsumed_tail or self._file.read(_PIECE_BYTES // 8)
            if piece := self._decoder.decompress(packed, min(most, _PIECE_BYTES)):
                self._position += len(piece)
                return piece
            if not (packed or self._decoder.eof):
                raise EOFError("the compressed data break off")
