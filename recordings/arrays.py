"""NumPy and MATLAB arrays. Nothing is ever unpickled."""

import math
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import Channel, meaning_of
from pulsegate.recordings.limits import MAX_ARRAY_BYTES
from pulsegate.recordings.recording import Recording, Request
from pulsegate.recordings.rows import Header, Rows
from pulsegate.recordings.rows.reader import from_rows
from pulsegate.recordings.stored import parsing
from pulsegate.sensors.text.layout import MAX_COLUMNS
from pulsegate.sensors.text.names import named_kind, words

_BLOCK_CELLS = 2**18
_SHORTEST_SIGNAL = 20
_RATE_NAME = re.compile(r"\b(fs|sr|sfreq|srate|freq|frequency|rate|samplerate|samplingrate|hz)\b")
Arrays = dict[str, NDArray[Any]]


def open_npy(path: Path, request: Request) -> Recording:
    with parsing("NumPy"):
        with path.open("rb") as file:
            if re.search(rb"'[|<]O'", file.read(4096).partition(b"\n")[0]):
                raise InputError(
                    "it holds Python objects, which are unsafe to load. Save an array of numbers."
                )
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    return from_arrays(dict(_numbers_in("", array)), request)


def open_npz(path: Path, request: Request) -> Recording:
    with parsing("NumPy"):
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        arrays: Arrays = {}
        with path.open("rb") as file, np.load(file, allow_pickle=False) as members:
            for name in members.files:
                with suppress(ValueError):  # Python objects.
                    arrays.update(_numbers_in(name, members[name]))
    return from_arrays(arrays, request)


def open_mat(path: Path, request: Request) -> Recording:
    from scipy.io import loadmat, whosmat

    with parsing("MATLAB"), warnings.catch_warnings(action="ignore"):
        _check_size(sum(8 * math.prod(shape) for _, shape, _ in whosmat(path, appendmat=False)))
        variables = loadmat(path, appendmat=False, simplify_cells=True)
    arrays = dict(pair for name, value in variables.items() for pair in _numbers_in(name, value))
    # Biopac writes the time between samples.
    if "isi" in arrays and str(variables.get("isi_units")) == "ms" and arrays["isi"].all():
        arrays["fs"] = 1000 / arrays["isi"]
    return from_arrays(arrays, request)


def from_arrays(arrays: Arrays, request: Request) -> Recording:
    """Arrays of one length are the columns of one table. Samples run along an array's longer side."""
    signals = {
        name: array for name, array in arrays.items() if max(array.shape, default=0) >= _SHORTEST_SIGNAL
    }
    if not signals:
        raise InputError("it holds no array of numbers that is long enough for a signal.")

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        kind = named_kind(name)
        is_long = 20 * max(signals[name].shape) > max(max(array.shape) for array in signals.values())
        is_asked = name == request.channel or bool(kind and kind[1] == request.kind)
        return (
            is_asked,
            is_long and meaning_of(name) == "ecg",
            is_long and bool(kind),
            max(signals[name].shape),
        )

    main = max(signals, key=rank)
    length = max(signals[main].shape)
    columns: list[tuple[str, NDArray[Any]]] = []
    for name, array in signals.items():
        if max(array.shape) == length:
            if array.ndim > 2 or array.size // length > MAX_COLUMNS:
                raise InputError(
                    f"it has the shape {array.shape}. Save a table of up to {MAX_COLUMNS} columns."
                )
            columns += [
                (name, column) for column in np.atleast_2d(array.T if len(array) == length else array)
            ]
    step = max(_BLOCK_CELLS // len(columns), 50_000)

    def rows(first: int, wanted: Collection[int]) -> Rows:
        parts = ((index, np.asarray(columns[index][1][first : first + step], float)) for index in wanted)
        values: dict[int, Floats] = {n: np.where(np.abs(part) < 1e30, part, np.nan) for n, part in parts}
        return Rows(values, np.zeros(min(step, length - first), bool))

    channels = [Channel(number, name[:60]) for number, (name, _) in enumerate(columns, 1)]
    header = Header(channels, ["number"] * len(columns), _stated_rate(arrays, main))
    first = rows(0, range(len(columns)))
    recording = from_rows(
        header, first, lambda wanted: (rows(at, wanted) for at in range(step, length, step)), request
    )
    if others := sum(max(array.shape) != length for array in signals.values()):
        recording.notes.append(
            f"Left out {others} array{'s' * (others > 1)} of another length. One can be named as the channel."
        )
    return recording


def _numbers_in(name: str, value: object, depth: int = 0) -> Iterator[tuple[str, NDArray[Any]]]:
    """The arrays in a variable, which may be a MATLAB struct or have named fields."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, dict) and depth < 4:
        for field, child in value.items():
            yield from _numbers_in(f"{name}.{field}".lstrip("."), child, depth + 1)
    elif isinstance(value, np.ndarray | np.generic | int | float) and np.asarray(value).dtype.kind in "iuf":
        yield name, np.asarray(value).squeeze()


def _stated_rate(arrays: Arrays, signal: str) -> float | None:
    """The one rate that is named, or of several the one whose name shares most words with the signal's."""
    rates: dict[int, set[float]] = {}
    for name, array in arrays.items():
        if (
            array.ndim == 0
            and 1 < array < np.inf
            and _RATE_NAME.search(words(name))
            and not re.search(r"(?i)heart|pulse|resp|notch|cut|mains", name)
        ):
            rates.setdefault(len(set(words(name).split()) & set(words(signal).split())), set()).add(
                float(array)
            )
    best = rates[max(rates)] if rates else set()
    return best.pop() if len(best) == 1 else None


def _check_size(unpacked_bytes: int) -> None:
    if unpacked_bytes > MAX_ARRAY_BYTES:
        raise InputError(
            f"its arrays are larger than the limit of {MAX_ARRAY_BYTES >> 30} GiB. Save one as .npy."
        )
