"""Reads text tables, xlsx and Parquet in batches, so that memory does not grow with the file."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError, needs_extra
from pulsegate.common.tabular.files import SAMPLE_ROWS, XLSX_MAGIC, open_text, read_sheets
from pulsegate.common.tabular.structure import (
    SPACES,
    Row,
    columns_of,
    find_header,
    find_separators,
    split_lines,
    type_of,
    usual_width,
)
from pulsegate.models.tables.cells import category_key, decimal_mark, is_number, name_key, parse_number, tidy
from pulsegate.models.tables.layouts import SUMMARY_WORDS, TARGET_NAMES, headerless_names, names_an_identifier
from pulsegate.models.tables.schema import Column

MOST_COLUMNS = 5000
BATCH_CELLS = 1_000_000
LONGEST_LINE = 1_000_000
MOST_CELLS_IN_MEMORY = 100_000_000
PARQUET_MAGIC = b"PAR1"


def read_batches(path: Path, piece: range | None = None, rows_before: int = 0) -> Iterator[pd.DataFrame]:
    """Yield the rows that are not empty, under their column names. The index counts them from 1.

    A `piece` is a range of a text file's bytes, cut between rows, or of a Parquet file's row groups.
    """
    with explained(path):
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError("it is in the old Excel format. Save it as xlsx or CSV")
        is_parquet = magic == PARQUET_MAGIC
        count = rows_before
        for batch in (
            _parquet_batches(path, piece) if is_parquet else _text_batches(path, piece, magic == XLSX_MAGIC)
        ):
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
    except (InputError, ValueError, csv.Error) as error:
        raise InputError(f"cannot use {path}: {tidy(error)}") from error


def _text_batches(path: Path, piece: range | None, is_workbook: bool) -> Iterator[pd.DataFrame]:
    # A cover or a sheet of notes often comes first, so take the one that starts with the most cells.
    with (
        io.StringIO(max(read_sheets(path), key=itemgetter(0))[1], None)
        if is_workbook
        else open_text(path) as file
    ):
        lines = list(islice(iter(lambda: file.readline(LONGEST_LINE), ""), SAMPLE_ROWS))
        if any(len(line) == LONGEST_LINE or "\0" in line for line in lines):
            raise InputError("it is not a table of UTF-8 text. Save it as 'CSV UTF-8', xlsx or Parquet")
        separator = next(find_separators(lines))
        rows = split_lines(lines, separator)
        names, start = _column_names(rows, decimal := decimal_mark(list(chain(*rows)), separator))
        width = max(map(len, rows[max(start - 1, 0) :]))
        # A word like Average that comes several times in a column of categories is one of them.
        counts = Counter(columns_of(rows, width)[min(names)])
        summaries = {
            word for word in SUMMARY_WORDS if counts[word] < 2 or names_an_identifier(names[min(names)])
        }
        file.seek(0)
        with pd.read_csv(
            file if piece is None else _piece_of(path, piece, separator.join(['""'] * width)),
            sep=r"\s+" if separator == SPACES else separator,
            header=None,
            names=range(width),
            skiprows=0 if piece and piece.start else start,
            decimal=decimal,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            dtype={position: str for position, name in names.items() if names_an_identifier(name)},
            low_memory=False,
            chunksize=_batch_rows(width),
        ) as batches:
            for batch in batches:
                yield _rows_of_data(batch[list(names)].rename(columns=names), summaries, decimal)


def _column_names(rows: list[Row], decimal: str) -> tuple[dict[int, str], int]:
    """The names by position, without empty columns, and the number of the first row of data."""
    if not any(map(any, rows)):
        raise InputError("it is empty")
    if (width := usual_width(rows)) > MOST_COLUMNS:
        raise InputError(f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}")
    named, _ = find_header(rows, list(map(type_of, columns_of(rows, width))))
    top = next((n for n, row in enumerate(rows) if n in named or 2 * sum(map(is_number, row)) > width), 0)
    columns = columns_of([row for row in rows[top:] if any(row)], max(map(len, rows[top:])))
    used = [position for position, column in enumerate(columns) if any(column)]
    if top not in named and not any(name_key(cell) in TARGET_NAMES[0] for cell in rows[top]):
        span = range(used[0], max(used[-1] + 1, min(width, len(rows[top])) - 1))
        body = list(zip(*columns[span.start : span.stop], strict=True))
        return dict(zip(span, headerless_names(body, decimal), strict=True)), top
    for number, row in enumerate(rows[top:], top + 1):
        if any(row[len(rows[top]) :]):
            raise InputError(
                f"row {number} has {len(row)} cells, but the header has {len(rows[top])}. "
                "Put quotes around a cell that holds the separator"
            )
    names, seen = {}, Counter[str]()
    for position in used:
        name = tidy(rows[top][position]).removeprefix("# ") or f"unnamed {position + 1}"
        seen[name_key(name)] += 1
        names[position] = name if seen[name_key(name)] == 1 else f"{name} ({seen[name_key(name)]})"
    return names, top + 1


def _piece_of(path: Path, piece: range, empty_row: str) -> TextIO:
    """A later piece gets an empty row in front, or pandas takes a first row's extra cell for an index."""
    with path.open("rb") as file:
        file.seek(piece.start)
        content = f"{empty_row}\n".encode() * bool(piece.start) + file.read(len(piece))
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")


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


def _rows_of_data(batch: pd.DataFrame, summaries: set[str], decimal: str) -> pd.DataFrame:
    batch = batch.dropna(how="all")
    if batch.dtypes.iloc[0].kind == "O":  # Files joined end to end repeat their header.
        is_header = (batch.iloc[:, :2] == batch.columns[:2]).all(axis=1)
        batch = batch[~(is_header | batch.iloc[:, 0].isin(summaries))]
    for name in batch.columns:
        if batch[name].dtype.kind == "O" and not names_an_identifier(name):
            batch[name] = _with_numbers_read(batch[name], decimal)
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
