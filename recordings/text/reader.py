"""Opening a text recording."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TextIO

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings import limits
from pulsegate.recordings.channels import Channel, choose, describe, kind_mentioned, listing
from pulsegate.recordings.content import recognise
from pulsegate.recordings.recording import Recording, Request, Track
from pulsegate.recordings.text import cells
from pulsegate.recordings.text.arrangement import Runs, Turns, find_runs, find_turns
from pulsegate.recordings.text.columns import Roles, TimeColumn, assign_roles
from pulsegate.recordings.text.header import Header, is_numbered_header, read_header
from pulsegate.recordings.text.layout import Layout, find_layout
from pulsegate.recordings.text.spelling import respelled
from pulsegate.recordings.text.spool import Spool
from pulsegate.recordings.text.table import RowParser, Rows, blocks_of
from pulsegate.recordings.text.timing import Grid, Stamps
from pulsegate.recordings.text.unpack import holds_lists, unpack
from pulsegate.sensors.chunks import SignalKind

_SPOOL_IN_MEMORY_BYTES = 16 * 2**20
_MMHG_PER_KPA = 7.50062
_SKIN_SPREAD_MV = (0.002, 10.0)


@dataclass
class _Signal:
    """One chosen column on its way from rows to a track."""

    kind: SignalKind
    channel: Channel
    time: TimeColumn | None
    sparse: bool
    """Whether the column is filled in some rows only, since other signals use the rest."""
    leads_off_columns: list[int]
    spool: Spool
    stamps: Stamps = field(default_factory=Stamps)

    @property
    def columns(self) -> list[int]:
        time = [self.time.channel.number - 1] if self.time else []
        return [self.channel.number - 1, *time, *self.leads_off_columns]

    def add(self, rows: Rows) -> None:
        values = rows.columns[self.channel.number - 1]
        leads_off = rows.leads_off.copy()
        for index in self.leads_off_columns:
            leads_off |= rows.columns[index] == 1
        keep = np.isfinite(values) | leads_off
        times = rows.columns[self.time.channel.number - 1] * self.time.unit_s if self.time else None
        if not self.sparse:
            keep |= True if times is None else np.isfinite(times)
        scale = _MMHG_PER_KPA if self.channel.unit.casefold() == "kpa" else 1
        self.spool.add(values[keep] * scale, leads_off[keep])
        if times is not None:
            self.stamps.add(times[keep])


def open_text(path: Path, request: Request) -> Recording:
    size = path.stat().st_size
    if size > limits.MAX_TEXT_BYTES:
        raise InputError(
            f"it is larger than the limit of {limits.MAX_TEXT_BYTES >> 30} GiB for text. Split it."
        )
    with path.open(encoding="utf-8-sig", errors="replace") as stream, ExitStack() as resources:
        blocks = _blocks(stream, size, request)
        layout, header, first_block = _split_header(next(blocks, ""))
        parser = RowParser(layout)
        parsed = [index for index, kind in enumerate(layout.types) if kind in ("number", "clock", "text")]
        all_first_rows = parser.parse(first_block, parsed)
        stated_hz = request.rate_hz or header.rate_hz
        arrangement: Turns | Runs | None = find_turns(header.channels, all_first_rows)
        first_rows = arrangement(all_first_rows) if arrangement else all_first_rows
        roles = assign_roles(header.channels, layout.types, first_rows, stated_hz)
        if not (arrangement or request.channel) and (arrangement := find_runs(roles.signals, first_rows)):
            first_rows, roles = arrangement(first_rows), roles.as_runs()
        signals = []
        for kind, channel in _choose(path, request, header, roles, first_rows):
            file = resources.enter_context(SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES))
            sparse = _is_sparse(first_rows, channel, layout)
            leads_off = roles.leads_off if kind == "ecg" else []
            signals.append(_Signal(kind, channel, roles.time_of(channel), sparse, leads_off, Spool(file)))

        wanted = {index for signal in signals for index in signal.columns}
        wanted.update(arrangement.columns if arrangement else ())
        skipped = 0
        for rows in chain([all_first_rows], (parser.parse(block, wanted) for block in blocks)):
            skipped += rows.skipped
            for signal in signals:
                signal.add(arrangement(rows) if arrangement else rows)

        notes = [arrangement.note] if arrangement else []
        tracks = [_track(signal, first_rows, stated_hz, notes) for signal in signals]
        unread = [channel.number for channel in roles.signals if channel.number - 1 not in wanted]
        if unread and request.channel is None:
            notes.append(
                f"Columns not read, which can be chosen as the channel: {', '.join(map(str, unread[:24]))}."
            )
        if skipped:
            notes.append(f"Skipped {skipped} line{'s' * (skipped > 1)} of text among the rows.")
        return Recording(tracks=tracks, notes=list(dict.fromkeys(notes)), resources=resources.pop_all())


def _blocks(stream: TextIO, size: int, request: Request) -> Iterator[str]:
    blocks = respelled(blocks_of(stream))
    first = next(blocks, "")
    if first[:4000].count("\0") > len(first[:4000]) // 4 or first[:4000].count("\ufffd") > 800:
        raise InputError("it is neither UTF-8 text nor WFDB or EDF. Export it as CSV, in UTF-8.")
    if holds_lists(first):
        if size > limits.MAX_LINE_BYTES:
            raise InputError(
                f"it holds JSON or lists and is larger than the limit of {limits.MAX_LINE_BYTES >> 20} MiB "
                "for those. Save one sample a row."
            )
        yield from unpack(first + "".join(blocks))
        return
    done = 0
    for block in chain([first], blocks):
        yield block
        done += len(block)
        request.on_progress(min(done / max(size, 1), 1))


def _split_header(block: str) -> tuple[Layout, Header, str]:
    lines = block.split("\n")
    layout = find_layout(lines)
    for number, line in enumerate(lines[: limits.MAX_HEADER_LINES + 1]):
        starts_off = cells.LEADS_OFF_CELL.fullmatch(line.strip()) and lines[number + 1 : number + 2] == [line]
        if (starts_off or layout.is_row(line)) and not is_numbered_header(line, layout):
            return layout, read_header(lines[:number], layout), "\n".join(lines[number:])
    raise InputError(f"it has no row of numbers within the first {limits.MAX_HEADER_LINES} lines, the limit.")


def _is_sparse(rows: Rows, channel: Channel, layout: Layout) -> bool:
    """Empty cells that alternate with values belong to other signals; a run of them is a gap."""
    empty = np.isnan(rows.columns[channel.number - 1]) & ~rows.leads_off
    alternates = bool(np.count_nonzero(np.diff(empty)) > 0.2 * np.count_nonzero(~empty))
    return alternates or layout.sentence is not None


def _choose(
    path: Path, request: Request, header: Header, roles: Roles, rows: Rows
) -> list[tuple[SignalKind, Channel]]:
    stated_hz = request.rate_hz or header.rate_hz
    if not roles.signals and request.channel is None:
        raise InputError(
            f"it holds no signal, only times or counts. Its columns: {listing(header.channels)}."
        )
    if not roles.times and not stated_hz:
        columns = f" Its columns: {listing(header.channels)}." if len(header.channels) > 1 else ""
        raise InputError(
            f"it has neither times nor a stated rate. Give `rate_hz=`, in samples a second.{columns}"
        )

    def by_content(channel: Channel) -> SignalKind | None:
        column = rows.columns[channel.number - 1]
        time = roles.time_of(channel)
        filled = np.flatnonzero(np.isfinite(column))
        if len(filled) < 2:
            return None
        rate_hz = time.rate_hz / float(np.median(np.diff(filled))) if time else stated_hz
        return recognise(column[filled], rate_hz or 0)

    candidates = roles.signals
    if request.channel is not None:
        candidates = [channel for channel in header.channels if channel.number - 1 in rows.columns]
    return choose(candidates, request, by_content, hint=header.kind or kind_mentioned(path.stem))


def _track(signal: _Signal, first_rows: Rows, stated_hz: float | None, notes: list[str]) -> Track:
    spool, channel = signal.spool, signal.channel
    if not spool.has_values:
        raise InputError(f"column {channel} holds no values.")
    notes.append(describe((signal.kind, channel)))
    grid = signal.stamps.grid()
    if grid and signal.time:
        notes += _timing_notes(grid, signal.time, stated_hz)
    elif stated_hz:
        grid = Grid.even(stated_hz, spool.row_count)
    else:
        raise InputError("its times are too coarse to give a rate. Give `rate_hz=`, in samples a second.")
    spool.mend_ends()
    scale = _skin_scale(channel, first_rows.columns[channel.number - 1]) if signal.kind == "ecg" else None
    read = partial(spool.read, grid)
    return Track(kind=signal.kind, rate_hz=grid.rate_hz, length=grid.length, read=read, mv_per_unit=scale)


def _timing_notes(grid: Grid, time: TimeColumn, stated_hz: float | None) -> list[str]:
    notes = []
    if time.evidence:
        taken_as = "HHMMSS" if grid.has_packed_clock else time.guessed_unit
        unit = f", taken as {taken_as}," if taken_as else ""
        notes.append(
            f"The times in column {time.channel.number}{unit} give {grid.rate_hz:.5g} samples a second."
        )
    if stated_hz and abs(grid.rate_hz / stated_hz - 1) > 0.01:
        notes.append(f"The stated rate, {stated_hz:g} Hz, disagrees with the times; the times were used.")
    if count := len(grid.gap_edges) // 2:
        lost_s = np.diff(grid.gap_edges)[::2].sum() / grid.rate_hz
        notes.append(f"It has {count} gap{'s' * (count > 1)}, {lost_s:.1f} s in all.")
    if grid.restarts:
        notes.append(
            f"Its clock is reset {grid.restarts} time{'s' * (grid.restarts > 1)}; each is a gap of 1 s."
        )
    return notes


def _skin_scale(channel: Channel, values: Floats) -> float | None:
    """The stated scale, unless the size shows that it is that of an amplifier's output."""
    values = values[np.isfinite(values)]
    if channel.mv_per_unit is None or not len(values):
        return None
    spread_mv = np.ptp(np.percentile(values, [15, 85])) * channel.mv_per_unit
    return channel.mv_per_unit if _SKIN_SPREAD_MV[0] < spread_mv < _SKIN_SPREAD_MV[1] else None
