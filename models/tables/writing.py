"""Writes batches of results as CSV, JSON lines or Parquet."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pulsegate.common.errors import InputError, needs_extra, writing_to
from pulsegate.common.spreadsheet import defused

DECIMALS = 5
MOST_PADDED_BYTES = 20_000_000
_NEEDS_CARE = re.compile(r'[,;"\r\n=+@\t-]')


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
    """Several times as fast as `to_csv`, as it knows that results hold only counts and probabilities."""
    for number, batch in enumerate(batches):
        if number == 0 and with_header:
            file.write(",".join(map(_as_text, batch.columns)).encode() + b"\n")
        if len(batch):
            file.write(_lines(batch))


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


def _lines(batch: pd.DataFrame) -> bytes:
    """Each column becomes a block of bytes padded with NUL, which goes once the blocks stand side by side."""
    texts = {name: _texts(batch[name]) for name in batch.columns if batch[name].dtype == "string"}
    widest = sum(max(map(len, cells)) for cells in texts.values())
    if len(batch) > 1 and widest * len(batch) > MOST_PADDED_BYTES:
        return _lines(batch[: len(batch) // 2]) + _lines(batch[len(batch) // 2 :])
    blocks = []
    for name, column in batch.items():
        if name in texts:
            block = _padded(texts[name])
        elif column.dtype == "category":
            labels = [_as_text(label).encode() for label in column.cat.categories]
            block = _padded([*labels, b""])[column.cat.codes]  # An empty cell has the code -1.
        elif column.dtype.kind == "f":
            digits = _digits(np.rint(column.to_numpy(na_value=0) * 10**DECIMALS), fewest=DECIMALS + 1)
            block = np.insert(digits, 1, ord("."), axis=1)
            block[column.isna().to_numpy()] = 0
        else:
            block = _digits(column.to_numpy(), fewest=1)
        blocks += [block, np.full((len(batch), 1), ord(","), np.uint8)]
    blocks[-1][:] = ord("\n")
    return np.hstack(blocks).tobytes().translate(None, b"\0")


def _texts(column: pd.Series) -> list[bytes]:
    cells: list[str] = column.to_numpy(object, na_value="").tolist()
    return list(map(str.encode, map(_as_text, cells) if _NEEDS_CARE.search("".join(cells)) else cells))


def _padded(cells: list[bytes]) -> NDArray[np.uint8]:
    return np.array(cells).view(np.uint8).reshape(len(cells), -1)


def _digits(whole_numbers: NDArray[Any], fewest: int) -> NDArray[np.uint8]:
    rest = whole_numbers.astype(np.uint64)
    digits = np.empty((max(fewest, len(str(rest.max()))), len(rest)), np.uint8)
    for place, row in enumerate(digits[::-1]):
        tens = rest // 10
        row[:] = (rest - 10 * tens + ord("0")) * (place < fewest or rest > 0)
        rest = tens
    return digits.T


def _as_text(cell: str) -> str:
    cell = defused(cell)
    return '"' + cell.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', cell) else cell
