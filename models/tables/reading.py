"""Reads text tables, xlsx and Parquet in batches, so that memory does not grow with the file."""

import csv
import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError, needs_extra
from pulsegate.models.tables.cells import category_key, parse_number, tidy
from pulsegate.models.tables.header import Header, find_header, find_separator, split_lines
from pulsegate.models.tables.layouts import names_an_identifier
from pulsegate.models.tables.schema import Column

SAMPLE_ROWS = 200
BATCH_CELLS = 1_000_000
LONGEST_LINE = 1_000_000
MOST_CELLS_IN_MEMORY = 100_000_000
PARQUET_MAGIC, XLSX_MAGIC = b"PAR1", b"PK\x03\x04"


def read_batches(path: Path, piece: range | None = None, rows_before: int = 0) -> Iterator[pd.DataFrame]:
    """Yield the rows that are not empty, under their column names. The index counts them from 1.

    A `piece` is a range of a text file's bytes, cut between rows, or of a Parquet file's row groups.
    """
    with explained(path):
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError("it is in the old Excel format. Save it as xlsx or CSV")
        reader = _parquet_batches if magic == PARQUET_MAGIC else _text_batches
        count = rows_before
        for batch in _sheet_batches(path) if magic == XLSX_MAGIC else reader(path, piece):
            if len(batch):
                yield batch.set_axis(pd.RangeIndex(count + 1, count + 1 + len(batch)))
                count += len(batch)
        if not count and piece is None:
            raise InputError("it has no rows of data")


def read_table(path: Path) -> pd.DataFrame:
    batches, cells = [], 0
    for batch in read_batches(path):
        batches.append(batch)
        cells += batch.size
        if cells > MOST_CELLS_IN_MEMORY:
            raise InputError(f"{path} has over {MOST_CELLS_IN_MEMORY:,} cells. Train on a sample of its rows")
    return pd.concat(batches)


def column_values(column: Column, cells: pd.Series) -> Floats:
    """`Column.value` of every cell."""
    if cells.dtype.kind in "iuf" and not column.categories:
        numbers = cells.to_numpy(np.float64, na_value=np.nan)
        return np.where((numbers >= column.possible[0]) & (numbers <= column.possible[1]), numbers, np.nan)
    codes, distinct = pd.factorize(cells)
    values = []
    for code, cell in enumerate(distinct):
        try:
            values.append(column.value(cell))
        except InputError as error:
            raise InputError(f"in data row {cells.index[np.argmax(codes == code)]}, {error}") from None
    return np.asarray(np.array([*values, math.nan])[codes])


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong with its content."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', xlsx or Parquet") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (InputError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise InputError(f"cannot use {path}: {tidy(error)}") from error


def _text_batches(path: Path, piece: range | None) -> Iterator[pd.DataFrame]:
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(iter(lambda: file.readline(LONGEST_LINE), ""), SAMPLE_ROWS))
        if any(len(line) == LONGEST_LINE or "\0" in line for line in lines):
            raise InputError("it is not a table of UTF-8 text. Save it as 'CSV UTF-8', xlsx or Parquet")
        separator = find_separator(lines)
        header = find_header(split_lines(lines, separator), separator)
        file.seek(0)
        with pd.read_csv(
            file if piece is None else _piece_of(path, piece, separator.join(['""'] * header.width)),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(header.width),
            skiprows=0 if piece and piece.start else header.first_data_row,
            decimal=header.decimal,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            dtype={position: str for position, name in header.names.items() if names_an_identifier(name)},
            low_memory=False,
            chunksize=_batch_rows(header.width),
        ) as batches:
            for batch in batches:
                yield _named(batch, header)


def _piece_of(path: Path, piece: range, empty_row: str) -> TextIO:
    """A later piece gets an empty row in front, or pandas takes a first row's extra cell for an index."""
    with path.open("rb") as file:
        file.seek(piece.start)
        content = f"{empty_row}\n".encode() * bool(piece.start) + file.read(len(piece))
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")


def _sheet_batches(path: Path) -> Iterator[pd.DataFrame]:
    import openpyxl

    with path.open("rb") as file:
        try:
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        except KeyError as error:
            raise InputError(
                "it is an archive, not an xlsx workbook. Unpack it, or save it as xlsx"
            ) from error
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
        # A cover or a sheet of notes often comes first, so take the one that starts with the most cells.
        samples = [list(islice(sheet.values, SAMPLE_ROWS)) for sheet in sheets]
        fullest = int(np.argmax([sum(cell is not None for row in rows for cell in row) for rows in samples]))
        width = max(map(len, samples[fullest]), default=0)
        header = find_header([[*map(tidy, row), *[""] * (width - len(row))] for row in samples[fullest]], "")
        rows = islice(sheets[fullest].values, header.first_data_row, None)
        while batch := list(islice(rows, _batch_rows(header.width))):
            yield _named(pd.DataFrame(batch, dtype=object).reindex(columns=range(header.width)), header)


def _parquet_batches(path: Path, piece: range | None) -> Iterator[pd.DataFrame]:
    with needs_extra("parquet"):
        from pyarrow import parquet

    with parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        # Lists and records are no cells, and pandas' own index is no column.
        flat = [field.name for field in file.schema_arrow if not field.type.num_fields]
        names = [name for name in flat if not name.startswith("__index_level_")]
        for batch in file.iter_batches(_batch_rows(len(file.schema)), piece, names, use_threads=False):
            # Or a gap would turn its batch's identifiers into floats.
            yield batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def _batch_rows(columns: int) -> int:
    return max(1, BATCH_CELLS // max(columns, 16))  # A narrow table's results can be wider than it is.


def _named(batch: pd.DataFrame, header: Header) -> pd.DataFrame:
    batch = batch[list(header.names)].rename(columns=header.names).dropna(how="all")
    first = batch.columns[0]
    if header.is_written and batch[first].dtype.kind == "O":  # Files joined end to end repeat their header.
        batch = batch[batch[first] != first]
    for name in batch.columns:
        if batch[name].dtype.kind == "O" and not names_an_identifier(name):
            batch[name] = _with_numbers_read(batch[name], header.decimal)
    return batch


def _with_numbers_read(cells: pd.Series, decimal: str) -> pd.Series:
    """Text that spells a number becomes one, here, where the file's decimal mark is known."""
    codes, distinct = pd.factorize(cells)
    texts = distinct.astype(str)
    if decimal == ",":
        texts = texts.str.replace(".", "_", regex=False).str.replace(",", ".", regex=False)
    # The last place is for empty cells. Only what pandas cannot read goes through the slow parser.
    numbers = np.append(pd.to_numeric(texts, errors="coerce").astype(float), math.nan)
    words = {}
    for code in np.flatnonzero(np.isnan(numbers[:-1])):
        cell = distinct[code]
        number = None if isinstance(cell, bool) else parse_number(cell, decimal)
        if number is not None and not math.isnan(number):
            numbers[code] = number
        elif category_key(cell) is not None:
            words[code] = cell
    values = numbers.astype(object) if words else numbers
    values[list(words)] = list(words.values())
    return pd.Series(values[codes], cells.index, dtype=values.dtype)
