"""Writing files so that a reader never finds half of one."""

from pathlib import Path
from uuid import uuid4


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}.tomoloom-draft")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
