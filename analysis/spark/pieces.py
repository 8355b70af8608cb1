"""Cuts a table's file into pieces that `read_batches` can read apart."""

import csv
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

from pulsegate.common.errors import needs_extra
from pulsegate.common.tabular.files import SAMPLE_ROWS, UTF16_MARKS, XLSX_MAGIC
from pulsegate.common.tabular.structure import find_separators
from pulsegate.models.tables.reading import LONGEST_LINE, PARQUET_MAGIC, explained


def cut(path: Path, piece_bytes: int, *, minding_quotes: bool = False) -> list[range | None]:
    """`[None]` is the whole file. Text is cut at line ends, which may lie inside a quoted cell.

    `minding_quotes` rules that out, at the price of reading the file through.
    """
    with explained(path), path.open("rb") as file:
        magic, size = file.read(4), path.stat().st_size
        if magic.startswith((XLSX_MAGIC, *UTF16_MARKS)):
            return [None]
        if magic == PARQUET_MAGIC:
            with needs_extra("parquet"):
                from pyarrow import parquet

            end = parquet.read_metadata(path).num_row_groups
            cuts = list(range(0, end, max(1, end * piece_bytes // size)))[1:]
        else:
            file.seek(0)
            sample = list(islice(iter(lambda: file.readline(LONGEST_LINE), b""), SAMPLE_ROWS))
            first = max(file.tell(), piece_bytes)  # Titles and the header stay in the first piece.
            if minding_quotes:
                separator = next(find_separators(list(map(_for_csv, sample))))
                ends = _row_ends(file, separator, first, piece_bytes)
            else:
                ends = _line_ends(file, first, piece_bytes)
            cuts, end = [position for position in ends if position < size], size
    return [range(*bounds) for bounds in pairwise([0, *cuts, end])] if cuts else [None]


def _line_ends(file: BinaryIO, first: int, step: int) -> Iterator[int]:
    file.seek(first)
    while file.readline(LONGEST_LINE).endswith(b"\n"):
        yield file.tell()
        file.seek(step, 1)


def _row_ends(file: BinaryIO, separator: str, first: int, step: int) -> Iterator[int]:
    file.seek(0)
    for _ in csv.reader(map(_for_csv, file), delimiter=separator, skipinitialspace=True):
        if file.tell() >= first:
            yield file.tell()
            first = file.tell() + step


def _for_csv(line: bytes) -> str:
    """Latin-1 takes any byte, and leaves quotes and separators as they are."""
    return line.decode("latin-1").replace("\r", "")
