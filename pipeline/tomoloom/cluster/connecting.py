"""Finds the workers of a run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tomoloom.cluster.workers import Workers
from tomoloom.experiment.cluster_spec import Cluster


@contextmanager
def connect(scheduler: str | None, cluster: Cluster | None, out: Path, files: Iterable[Path] = ()) -> Iterator[Workers]:
    """A scheduler's workers, else a new cluster's, else this process. They have to see `out` and the `files`."""
    where = scheduler or cluster
    if not where:
        yield Workers()
        return
    from tomoloom.cluster.remote import attached

    with attached(where, out, list(files)) as workers:
        yield workers
