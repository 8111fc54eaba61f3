"""Writing files so that a reader never finds half of one, and removing them."""

import os
import shutil
from pathlib import Path
from uuid import uuid4

DRAFT = ".tomoloom-draft-"  # begins the name of all that is still being written


def write_atomically(path: Path, content: str | bytes, *, durably: bool = False) -> None:
    """`durably` waits for the disk, for a file that could not be made again after a power cut."""
    draft = path.with_name(DRAFT + uuid4().hex)
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durably:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """A file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
