"""Lets a new result folder start from the steps of an earlier one."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tomoloom.base.errors import InputError
from tomoloom.store.folder import MARK, STORE
from tomoloom.store.pruning import needed_by


def inherit_store(earlier: Path, out: Path) -> None:
    """Hard links to what an earlier result used, so that a schedule neither computes nor stores anything twice."""
    if (out / STORE).exists():
        return
    draft = out / f".{STORE}-draft"
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError, InputError):  # without them, all is computed
        kept = {*needed_by(earlier), "digests", "exports", Path(MARK).stem}
        draft.mkdir(parents=True)
        for path in (earlier / STORE).iterdir():
            if path.stem in kept and path.is_dir():
                shutil.copytree(path, draft / path.name, copy_function=os.link)
            elif path.stem in kept:
                shutil.copy2(path, draft)
        draft.rename(out / STORE)
    shutil.rmtree(draft, ignore_errors=True)
