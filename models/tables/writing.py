"""Writes batches of results as CSV, JSON lines or Parquet."""

import functools
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pulsegate.common.errors import InputError, needs_extra

DECIMALS = 5
_FORMULA = re.compile(r"(?!-?\d+(\.\d+)?\Z)[=+@\t\r-]")
_NEEDS_CARE = re.compile(r'[,;"\r\n=+@\t-]')


def write_file(batches: Iterable[pd.DataFrame], path: Path, *, as_json: bool = False) -> None:
    """The ending chooses the format. The file appears only when it is whole."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls"):
        raise InputError(f"cannot write {path}: results go to .csv, which Excel opens, .jsonl or .parquet")
    json_or_csv = write_json_lines if as_json or suffix in (".json", ".jsonl") else write_csv
    is_device = path.exists() and not path.is_file()
    partial = path if is_device else path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            (write_parquet if suffix == ".parquet" else json_or_csv)(batches, file)
        if not is_device:
            partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if not is_device and partial.exists():
            partial.unlink()


def write_csv(batches: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    """Several times as fast as `to_csv`, because floats here are probabilities, and can be looked up."""
    for number, batch in enumerate(batches):
        if number == 0:
            file.write(",".join(map(_as_text, batch.columns)).encode() + b"\n")
        columns = [_cells(batch[name]) for name in batch.columns]
        file.write("\n".join(map(",".join, zip(*columns, strict=True))).encode() + b"\n")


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


def _cells(column: pd.Series) -> list[str]:
    if column.dtype.kind == "f":
        return list(_probability_texts()[np.rint(column.to_numpy() * 10**DECIMALS).astype(int)].tolist())
    if column.dtype.kind in "iu":
        return list(map(str, column.tolist()))
    if column.dtype == "category":
        texts = np.array([_as_text(label) for label in column.cat.categories], dtype=object)
        return list(texts[column.cat.codes].tolist())
    cells: list[str] = column.fillna("").tolist()
    return list(map(_as_text, cells)) if _NEEDS_CARE.search("".join(cells)) else cells


@functools.cache
def _probability_texts() -> NDArray[Any]:
    return np.array([f"{step / 10**DECIMALS:.{DECIMALS}f}" for step in range(10**DECIMALS + 1)], dtype=object)


def _as_text(cell: str) -> str:
    """Quoted where needed, and with an apostrophe in front where a spreadsheet would run it as a formula."""
    cell = f"'{cell}" if _FORMULA.match(cell) else cell
    return '"' + cell.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', cell) else cell
