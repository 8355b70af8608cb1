"""Reads text tables, xlsx and Parquet in batches, so that memory does not grow with the file."""

import csv
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError, needs_extra
from pulsegate.models.tables.cells import parse_number, tidy
from pulsegate.models.tables.header import Header, find_header, find_separator, split_lines
from pulsegate.models.tables.layouts import names_an_identifier
from pulsegate.models.tables.schema import Column

SAMPLE_ROWS = 200
BATCH_CELLS = 1_000_000
LONGEST_LINE = 1_000_000
MOST_CELLS_IN_MEMORY = 100_000_000


def read_batches(path: Path) -> Iterator[pd.DataFrame]:
    """Yield the rows that are not empty, under their column names. The index counts them from 1."""
    with explained(path):
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError("it is in the old Excel format. Save it as xlsx or CSV")
        reader = {b"PAR1": _parquet_batches, b"PK\x03\x04": _sheet_batches}.get(magic, _text_batches)
        count = 0
        for batch in reader(path):
            if len(batch):
                yield batch.set_axis(pd.RangeIndex(count + 1, count + 1 + len(batch)))
                count += len(batch)
        if not count:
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
    except (InputError, ValueError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"cannot use {path}: {tidy(error)}") from error


def _text_batches(path: Path) -> Iterator[pd.DataFrame]:
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(iter(lambda: file.readline(LONGEST_LINE), ""), SAMPLE_ROWS))
        if any(len(line) == LONGEST_LINE or "\0" in line for line in lines):
            raise InputError("it is not a table of UTF-8 text. Save it as 'CSV UTF-8', xlsx or Parquet")
        separator = find_separator(lines)
        header = find_header(split_lines(lines, separator), separator)
        file.seek(0)
        with pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(header.width),
            skiprows=header.first_data_row,
            decimal=header.decimal,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            dtype={position: str for position, name in header.names.items() if names_an_identifier(name)},
            low_memory=False,
            chunksize=BATCH_CELLS // header.width,
        ) as batches:
            for batch in batches:
                yield _named(batch, header)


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
        while batch := list(islice(rows, BATCH_CELLS // header.width)):
            yield _named(pd.DataFrame(batch, dtype=object).reindex(columns=range(header.width)), header)


def _parquet_batches(path: Path) -> Iterator[pd.DataFrame]:
    with needs_extra("parquet"):
        from pyarrow import parquet

    with parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        for batch in file.iter_batches(max(1, BATCH_CELLS // len(file.schema)), use_threads=False):
            yield batch.to_pandas(ignore_metadata=True)


def _named(batch: pd.DataFrame, header: Header) -> pd.DataFrame:
    batch = batch[list(header.names)].rename(columns=header.names).dropna(how="all")
    first = batch.columns[0]
    if header.is_written and batch[first].dtype.kind == "O":  # Files joined end to end repeat their header.
        batch = batch[batch[first] != first]
    for name in batch.columns:
        if batch[name].dtype.kind == "O" and not names_an_identifier(name):
            # Only here is the file's decimal mark known.
            codes, distinct = pd.factorize(batch[name])
            cells = [_with_numbers_read(cell, header.decimal) for cell in distinct]
            batch[name] = pd.Series(np.array([*cells, None], dtype=object)[codes], batch.index, dtype=object)
    return batch


def _with_numbers_read(cell: object, decimal: str) -> object:
    number = parse_number(cell, decimal) if isinstance(cell, str) else None
    return cell if number is None or math.isnan(number) else number
