"""WAV and Acoular's files, and the cross spectra of what they hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import parse_number, read_lines, reading
from tomoloom_plugins.modalities.files import finite, read_array

_VALUES_AT_ONCE = 2**19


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
            table = read_array(path)
            table = table.reshape(-1, 1) if len(names) == 1 and table.size in table.shape else table
        else:
            points = ElementTree.fromstring("\n".join(read_lines(path))).iter("pos")
            table = np.array([[parse_number(point.get(name, "")) for name in names] for point in points], float)
        if table.shape[1:] != (len(names),) or not np.isfinite(table).all():
            raise InputError(f"expected {', '.join(names)} for each microphone")
        return table


def cross_spectra(samples: Any, block: int, lines: Array) -> Array:
    """Welch's estimate, with Hann windows that overlap by half: (line, microphone, microphone), in squared units.

    Whole numbers count as shares of their full scale. Only the wanted lines are transformed, by one product.
    """
    hop, window, microphones = block // 2, np.hanning(block), samples.shape[1]
    waves = window * np.exp(-2j * np.pi * np.outer(lines, np.arange(block)) / block)
    halves = np.concatenate([waves[:, :hop], waves[:, hop:]])
    basis = np.concatenate([halves.real, halves.imag]).astype(np.float32)
    count, step = len(samples) // hop - 1, max(_VALUES_AT_ONCE // (hop * microphones), 8)
    total = np.zeros((len(lines), microphones, microphones), complex)
    for first in range(0, count, step):
        part = np.asarray(samples[first * hop : (min(first + step, count) + 1) * hop], np.float32)
        real, imaginary = np.split(basis @ part.reshape(-1, hop, microphones), 2, axis=1)
        early, late = np.split(real + 1j * imaginary, 2, axis=1)
        spectra = np.ascontiguousarray((early[:-1] + late[1:]).transpose(1, 2, 0))
        total += spectra @ spectra.conj().swapaxes(1, 2)
    full_scale = 2.0 ** (8 * samples.dtype.itemsize - 1) if samples.dtype.kind in "iu" else 1
    return finite(total, complex_too=True) * 2 / (block * (window @ window) * count * full_scale**2)
