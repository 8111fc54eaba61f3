"""WAV files, and Acoular's files of recordings and microphones."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import parse_number, read_lines, reading
from tomoloom_plugins.modalities.files import read_array


@contextmanager
def open_recording(path: Path) -> Iterator[tuple[Any, float]]:
    """Samples (time, microphone) that can be sliced, and their rate in Hz."""
    with reading(path):
        if path.suffix.lower() == ".wav":
            from scipy.io import wavfile

            rate, samples = wavfile.read(path)
            yield samples.reshape(len(samples), -1), float(rate)
        else:
            import h5py

            with h5py.File(path) as file:
                if "time_data" not in file or "sample_freq" not in file["time_data"].attrs:
                    raise InputError("it has no `time_data` with a `sample_freq`, as Acoular writes them")
                yield file["time_data"], float(file["time_data"].attrs["sample_freq"])


def read_points(path: Path, names: tuple[str, ...]) -> Array:
    """These attributes of each `pos` in Acoular's XML, or a table with as many columns."""
    from xml.etree import ElementTree

    with reading(path):
        if path.suffix.lower() != ".xml":
            table = read_array(path, columns=names)
            if len(names) == 1 and table.size in table.shape:  # one row may stand for one column
                table = table.reshape(-1, 1)
        else:
            points = ElementTree.fromstring("\n".join(read_lines(path))).iter("pos")
            table = np.array([[parse_number(point.get(name, "")) for name in names] for point in points], float)
        if table.shape[1:] != (len(names),) or not np.isfinite(table).all():
            raise InputError(f"expected {', '.join(names)} for each microphone")
        return table
