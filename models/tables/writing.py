"""Writes batches of results as CSV, JSON lines or Parquet."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pulsegate.common.errors import InputError, needs_extra, writing_to
from pulsegate.common.spreadsheet import defused

DECIMALS = 5


Writer = Callable[[Iterable[pd.DataFrame], BinaryIO], None]


def writer_for(path: Path | None, *, as_json: bool = False) -> Writer:
    """The ending chooses the format."""
    suffix = path.suffix.lower() if path else ""
    if suffix in (".xlsx", ".xls"):
        raise InputError(f"cannot write {path}: results go to .csv, which Excel opens, .jsonl or .parquet")
    if suffix == ".parquet":
        return write_parquet
    return write_json_lines if as_json or suffix in (".json", ".jsonl") else write_csv


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """The file appears only when it is whole."""
    is_device = path.exists() and not path.is_file()
    partial = path if is_device else path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with writing_to(path):
            with partial.open("wb") as file:
                yield file
            if not is_device:
                partial.replace(path)
    finally:
        if not is_device and partial.exists():
            partial.unlink()


def write_csv(batches: Iterable[pd.DataFrame], file: BinaryIO, *, with_header: bool = True) -> None:
    for number, batch in enumerate(batches):
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        if number == 0 and with_header:
            writer.writerow(map(defused, batch.columns))
        writer.writerows(zip(*(_cells(column) for _, column in batch.items()), strict=True))
        file.write(text.getvalue().encode())


def write_json_lines(batches: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    for batch in batches:
        file.write(batch.to_json(orient="records", lines=True, double_precision=DECIMALS).encode())


def write_parquet(batches: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    with needs_extra("parquet"):
        from pyarrow import Table, parquet

    with ExitStack() as stack:
        writer = None
        for batch in batches:
            table = Table.from_pandas(batch, preserve_index=False)
            writer = writer or stack.enter_context(parquet.ParquetWriter(file, table.schema))
            writer.write_table(table)


def _cells(column: pd.Series) -> list[object]:
    if column.dtype.kind == "f":
        steps = np.rint(column.to_numpy() * 10**DECIMALS)
        return list(_probability_texts()[np.nan_to_num(steps, nan=-1).astype(int)])
    if column.dtype.kind == "i":
        return list(column.tolist())
    codes, texts = pd.factorize(column)
    # Older Pythons leave a lone carriage return unquoted. An empty cell has the code -1.
    return list(np.array([*(defused(text).replace("\r", "\n") for text in texts), ""], object)[codes])


@cache
def _probability_texts() -> NDArray[np.object_]:
    """Each one from 0 to 1, then an empty cell. Looking them up is far faster than formatting each cell."""
    return np.array(
        [*(f"{step / 10**DECIMALS:.{DECIMALS}f}" for step in range(10**DECIMALS + 1)), ""], object
    )
