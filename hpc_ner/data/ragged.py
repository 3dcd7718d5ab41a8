"""Rows of unequal length as one flat array, in memory and in HDF5."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from hpc_ner.errors import InputError, first_line
from hpc_ner.storage import FORMAT_VERSION, check_format, writing

Ints = NDArray[np.int64]


def lengths_of(rows: Sequence[Any]) -> Ints:
    return np.fromiter(map(len, rows), dtype=np.int64, count=len(rows))


def starts_of(lengths: Ints) -> Ints:
    return np.cumsum(lengths) - lengths


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """Every `range(start, start + length)`, end to end."""
    return np.repeat(starts - starts_of(lengths), lengths) + np.arange(lengths.sum())


def flatten(rows: Sequence[Sequence[int]], dtype: DTypeLike = np.int32) -> tuple[NDArray[Any], Ints]:
    return np.fromiter(chain.from_iterable(rows), dtype=dtype), lengths_of(rows)


@contextmanager
def create_hdf5(path: Path) -> Iterator[h5py.File]:
    """Built in memory: HDF5 cannot close a file on a full disk."""
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs["format"] = FORMAT_VERSION
        yield file
    with writing(path) as aside:
        aside.write_bytes(image.getbuffer())


def open_hdf5(path: Path) -> h5py.File:
    """Files never change once they have their name, so no lock is needed; many cluster file systems have none."""
    try:
        file = h5py.File(path, "r", locking=False)
        check_format(path, int(file.attrs["format"]))
    except (OSError, KeyError) as error:
        raise InputError(f"Cannot read {path} ({first_line(error)}). Remove it and run grid again.") from error
    return file


def write_ragged(file: h5py.File, name: str, values: NDArray[Any], lengths: Ints) -> None:
    file[f"{name}/values"] = values
    file[f"{name}/offsets"] = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


class Ragged:
    """Stored rows, read one at a time."""

    def __init__(self, file: h5py.File, name: str) -> None:
        self.values = file[f"{name}/values"]
        self.offsets: Ints = file[f"{name}/offsets"][:]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Ints:
        return np.asarray(self.values[self.offsets[row] : self.offsets[row + 1]], dtype=np.int64)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)
