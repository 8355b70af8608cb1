"""Finding the recordings in a text file or a workbook."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from pulsegate.common.errors import InputError
from pulsegate.common.tabular.files import open_text, read_sheets
from pulsegate.recordings.limits import MAX_LINE_BYTES, MAX_TEXT_BYTES
from pulsegate.recordings.pressures import find_pressures, holds_pressures
from pulsegate.recordings.recording import Opener, Recording, Request
from pulsegate.recordings.rows.reader import from_rows
from pulsegate.recordings.text.header import read_header
from pulsegate.recordings.text.spelling import respelled
from pulsegate.recordings.text.table import RowParser, blocks_of
from pulsegate.recordings.text.unpack import holds_lists, unpack
from pulsegate.sensors.text.layout import find_layout

_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")
_FEWEST_CELLS_OF_DATA = 180


def find_in_text(path: Path, request: Request) -> list[Opener]:
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_TEXT_BYTES >> 30} GiB for text. Split it.")
    return _find(partial(open_text, path, "replace"), size, request)


def find_in_workbook(path: Path, request: Request) -> list[Opener]:
    """Each sheet that is full of data is a recording; failing that, the fullest."""
    sheets = read_sheets(path)
    fewest = min(max(sheets)[0], _FEWEST_CELLS_OF_DATA)
    full = (partial(io.StringIO, text, None) for count, text in sheets if count >= fewest)
    return [opener for opened in full for opener in _find(opened, 0, request)]


def _find(opened: Callable[[], IO[str]], size: int, request: Request) -> list[Opener]:
    def blocks() -> Iterator[str]:
        with opened() as stream:
            done = 0
            for block in respelled(blocks_of(stream)):
                yield block
                done += len(block)
                request.on_progress(done / max(size, done, 1))

    with opened() as stream:
        head = stream.read(200_000)
        if len(_BINARY.findall(head[:20_000])) > len(head[:20_000]) // 5:
            raise InputError("it is no text, and in no format that pulsegate reads. Export it as CSV or EDF.")
        if holds_pressures(head) and (found := find_pressures(head + stream.read(MAX_LINE_BYTES))):
            return found
    if not holds_lists(head):
        return [lambda: _read(blocks(), request)]
    if size > MAX_LINE_BYTES:
        raise InputError(f"it is over the limit of {MAX_LINE_BYTES >> 20} MiB for JSON and lists. Split it.")
    recordings = {str(number): rows for number, rows in enumerate(unpack("".join(blocks())), 1)}
    if len(recordings) > 1 and request.channel in recordings:
        return [partial(_read, recordings[request.channel], replace(request, channel=None))]
    return [partial(_read, rows, request) for rows in recordings.values()]


def _read(blocks: Iterator[str], request: Request) -> Recording:
    lines = next(blocks, "").split("\n")
    layout = find_layout(lines)
    header, start = read_header(lines, layout)
    parser = RowParser(layout)
    parsed = [index for index, kind in enumerate(layout.types) if kind in ("number", "clock", "text")]
    first = parser.parse("\n".join(lines[start:]), parsed)
    return from_rows(header, first, lambda wanted: (parser.parse(block, wanted) for block in blocks), request)
