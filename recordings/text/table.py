"""Blocks of rows as numbers."""

import csv
import io
from collections.abc import Collection, Iterator
from typing import IO, Any

import numpy as np
import pandas as pd

from pulsegate.common.arrays import Floats, Ints
from pulsegate.common.errors import InputError
from pulsegate.common.tabular import cells
from pulsegate.common.tabular.structure import SPACES
from pulsegate.recordings.limits import MAX_LINE_BYTES
from pulsegate.recordings.rows import Rows
from pulsegate.recordings.text.clocks import Clock
from pulsegate.recordings.text.shaped_rows import shaped_rows
from pulsegate.sensors.text.layout import Layout

BLOCK_CHARACTERS = 2**20


def blocks_of(stream: IO[str]) -> Iterator[str]:
    """The text in blocks of whole lines."""
    while block := stream.read(BLOCK_CHARACTERS):
        rest = stream.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            raise InputError(
                f"it has a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB. Break it up."
            )
        yield block + rest


class RowParser:
    """Parses the blocks of one file alike: shape by shape where they are plain, and otherwise with pandas."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._word_codes: dict[str, float] = {}
        self._clocks = {index: Clock() for index, kind in enumerate(layout.types) if kind == "clock"}
        self._blocks_since_shaped = 0

    def parse(self, text: str, wanted: Collection[int]) -> Rows:
        layout = self._layout
        # A leads-off mark on a line of its own lands in the first column, or a sentence's last.
        used = {0, *wanted} | ({len(layout.types)} if layout.sentence else set())
        # Trying costs time too, so where blocks keep failing, fewer and fewer are tried.
        is_tried = self._blocks_since_shaped.bit_count() <= 1
        rows = shaped_rows(text, layout, self._clocks, wanted, used) if is_tried else None
        self._blocks_since_shaped = 0 if rows else self._blocks_since_shaped + 1
        return rows or self._parse_frame(self._frame(text, used), wanted)

    def _parse_frame(self, frame: Any, wanted: Collection[int]) -> Rows:
        types = self._layout.types
        leads_off, junk, filled = np.zeros((3, len(frame)), bool)
        columns = {}
        for index, column in frame.items():
            kind = types[index] if index < len(types) else "empty"
            values = self._values(column, index, kind)
            present = column.notna().to_numpy()
            unread = np.flatnonzero(present & np.isnan(values))
            if len(unread):
                codes, words = pd.factorize(column.iloc[unread].astype(str).str.strip())
                off = np.array([bool(cells.LEADS_OFF_CELL.fullmatch(word)) for word in words])[codes]
                leads_off[unread] |= off
                present = present.copy()
                present[unread] = np.array([word != "" for word in words])[codes]
                if index in wanted:
                    junk[unread] |= ~np.array([cells.has_no_value(word) for word in words])[codes]
            filled |= present
            if index in wanted:
                columns[index] = np.where(np.abs(values) < 1e30, values, np.nan)
        rows = Rows(columns, leads_off).where(leads_off | (filled & ~junk))
        return rows._replace(skipped=int((junk & ~leads_off).sum()))

    def _frame(self, text: str, used: Collection[int]) -> Any:
        layout = self._layout
        width = len(layout.types) + 1
        # A first row of full width keeps pandas from judging the width by a cut or overlong line.
        text = f"{layout.separator.join(['0'] * width)}\n{layout.as_delimited(text)}"
        thousands = (
            None if layout.separator == "," and not layout.quoted else cells.other_mark(layout.decimal)
        )
        try:
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if layout.separator == SPACES else layout.separator,
                header=None,
                usecols=sorted(used),
                decimal=layout.decimal,
                thousands=thousands,
                quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
        except (ValueError, OverflowError) as error:
            raise InputError("its rows can't be told apart. Look for an unclosed quote.") from error
        return frame.iloc[1:]

    def _values(self, column: Any, index: int, kind: str) -> Floats:
        if kind == "clock":
            codes, stamps = pd.factorize(column.astype(str))
            return _expanded(self._clocks[index].read(stamps), codes)
        if kind not in ("number", "text"):
            return np.full(len(column), np.nan)
        if column.dtype.kind in "iuf":
            return np.asarray(column, np.float64)
        codes, words = pd.factorize(column.astype(str))
        if kind == "text":
            numbers = [self._code(word.strip()) for word in words]
        else:
            plain = words.str.replace(cells.other_mark(self._layout.decimal), "").str.replace(",", ".")
            numbers = pd.to_numeric(plain, errors="coerce")
        return _expanded(numbers, codes)

    def _code(self, word: str) -> float:
        if cells.has_no_value(word):
            return np.nan
        if len(self._word_codes) < 1000:
            self._word_codes.setdefault(word, len(self._word_codes))
        return self._word_codes.get(word, -1)


def _expanded(distinct: Any, codes: Ints) -> Floats:
    """The value of each cell from those of the distinct cells; pandas gives an empty cell the code -1."""
    values: Floats = np.append(np.asarray(distinct, np.float64), np.nan)[codes]
    return values
