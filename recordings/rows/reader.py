"""From rows to a recording."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile

import numpy as np

from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import Channel, Choice, choose, describe, listing
from pulsegate.recordings.content import recognise
from pulsegate.recordings.intervals import from_intervals, interval_column
from pulsegate.recordings.recording import Recording, Request, Track, describe_gaps
from pulsegate.recordings.rows import Header, Rows
from pulsegate.recordings.rows.arrangement import find_runs, find_turns
from pulsegate.recordings.rows.columns import Roles, TimeColumn, assign_roles
from pulsegate.recordings.rows.repairs import LATEST_PACKET_S, as_signed, order_by_time, unsigned_span
from pulsegate.recordings.rows.spool import Spool
from pulsegate.recordings.rows.timing import Grid, Stamps
from pulsegate.sensors.chunks import SignalKind
from pulsegate.sensors.text.names import kind_mentioned

_SPOOL_IN_MEMORY_BYTES = 16 * 2**20
_MMHG_PER_KPA = 7.50062
_SKIN_SPREAD_MV = (0.002, 10.0)
_HIGHEST_CUFF_MMHG = 330


class _Signal:
    """One chosen column on its way from rows to a track."""

    def __init__(self, choice: Choice, roles: Roles, first: Rows, is_sparse: bool, spool: Spool) -> None:
        self._kind, self._channel = choice
        self._time, self._spool, self._stamps = roles.time_of(self._channel), spool, Stamps()
        self._pins = roles.leads_off if self._kind == "ecg" else []
        self.columns = [self._channel.index, *self._pins, *([self._time.channel.index] if self._time else [])]
        values = first.columns[self._channel.index]
        self._span = unsigned_span(values)
        self._first_values = as_signed(values[np.isfinite(values)], self._span)
        # Empty cells that alternate with values belong to other signals; a run of them is a gap.
        empty = np.isnan(values) & ~first.leads_off
        self._is_sparse = is_sparse or np.count_nonzero(np.diff(empty)) > 0.2 * np.count_nonzero(~empty)
        self._held, self._was_sorted = np.empty((3, 0)), False

    def add(self, rows: Rows) -> None:
        values = rows.columns[self._channel.index]
        self._span = self._span or unsigned_span(values)
        values = as_signed(values, self._span) * (
            _MMHG_PER_KPA if self._channel.unit.casefold() == "kpa" else 1
        )
        leads_off = np.any([rows.leads_off, *(rows.columns[pin] == 1 for pin in self._pins)], axis=0)
        time = self._time
        times_s = rows.columns[time.channel.index] * time.unit_s if time else np.zeros(len(values))
        keep = np.isfinite(values) | leads_off | (np.isfinite(times_s) & (not self._is_sparse))
        table = np.hstack([self._held, [column[keep] for column in (times_s, values, leads_off)]])
        order = order_by_time(table[0], table[1])
        if not np.array_equal(order, np.arange(table.shape[1])):
            table, self._was_sorted = table[:, order], True
        # The newest rows wait, since a packet in the next block may belong among them.
        held = round(LATEST_PACKET_S * time.rate_hz) + 1 if time else 1
        self._held = table[:, :-held]
        self._pass_on()
        self._held = table[:, -held:]

    def track(self, stated_hz: float | None, notes: list[str]) -> Track:
        self._pass_on()
        if not self._spool.has_values:
            raise InputError(f"column {self._channel} holds no values.")
        notes.append(describe((self._kind, self._channel)))
        notes += [f"Read values near {(self._span or 0) - 1} as negative numbers."] * bool(self._span)
        notes += ["Put rows that came late or twice in order of time."] * self._was_sorted
        if self._time and (grid := self._stamps.grid()):
            notes += _timing_notes(grid, self._time, stated_hz)
        elif stated_hz:
            grid = Grid.even(stated_hz, self._spool.row_count)
        else:
            raise InputError("its times are too coarse to give a rate. Give `rate_hz=`, in samples a second.")
        self._spool.mend_ends()
        low, high, top = (
            np.percentile(self._first_values, [15, 85, 99]) if len(self._first_values) else (0, 0, 0)
        )
        if self._kind == "cuff" and top > _HIGHEST_CUFF_MMHG:
            raise InputError(
                f"its values reach {top:.0f}, which no cuff does. Convert the sensor's counts to mmHg."
            )
        # A stated scale may be that of an amplifier's output, which the size shows.
        scale = self._channel.mv_per_unit if self._kind == "ecg" else None
        scale = scale if scale and _SKIN_SPREAD_MV[0] < (high - low) * scale < _SKIN_SPREAD_MV[1] else None
        read = partial(self._spool.read, grid)
        return Track(kind=self._kind, rate_hz=grid.rate_hz, length=grid.length, read=read, mv_per_unit=scale)

    def _pass_on(self) -> None:
        times_s, values, leads_off = self._held
        self._spool.add(values, leads_off == 1)
        self._stamps.add(times_s)


def from_rows(
    header: Header, first: Rows, later: Callable[[Collection[int]], Iterable[Rows]], request: Request
) -> Recording:
    """`first` has every column. `later` gives the other rows, with the columns that it is asked for."""
    if channel := interval_column(header, first, request):
        return from_intervals(header, [first, *later(first.columns)], channel)
    stated_hz = request.rate_hz or header.rate_hz
    arrangement = find_turns(header.channels, first)
    judged = arrangement.apply(first) if arrangement else first
    roles = assign_roles(header, judged, stated_hz)
    if not (arrangement or request.channel) and (arrangement := find_runs(roles.signals, judged)):
        judged, roles = arrangement.apply(judged), roles.as_runs()
    with ExitStack() as resources:
        signals = []
        for choice in _choose(header, roles, judged, request):
            spool = Spool(resources.enter_context(SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES)))
            signals.append(_Signal(choice, roles, judged, header.is_sparse, spool))
        wanted = set(
            chain(arrangement.columns if arrangement else (), *(signal.columns for signal in signals))
        )
        skipped = 0
        for rows in chain([first], later(wanted)):
            skipped += rows.skipped
            for signal in signals:
                signal.add(arrangement.apply(rows) if arrangement else rows)

        notes = [arrangement.note] if arrangement else []
        tracks = [signal.track(stated_hz, notes) for signal in signals]
        if header.rate_hz and not request.rate_hz and not any(time.evidence for time in roles.times):
            notes.append(f"Its header gives {header.rate_hz:.5g} samples a second.")
        unread = [str(channel.number) for channel in roles.signals if channel.index not in wanted]
        if unread and request.channel is None:
            notes.append(f"Columns not read, which can be chosen as the channel: {', '.join(unread[:24])}.")
        notes += [f"Skipped {skipped} line{'s' * (skipped > 1)} of text among the rows."] * bool(skipped)
        notes = list(dict.fromkeys(notes))
        return Recording(tracks=tracks, notes=notes, started=header.started, resources=resources.pop_all())


def _choose(header: Header, roles: Roles, rows: Rows, request: Request) -> list[Choice]:
    stated_hz, columns = request.rate_hz or header.rate_hz, f"Its columns: {listing(header.channels)}."
    if not roles.signals and request.channel is None:
        raise InputError(f"it holds no signal, only times or counts. {columns}")
    if not roles.times and not stated_hz:
        raise InputError(
            "it has neither times nor a stated rate. Give `rate_hz=`, in samples a second, or `kind=` "
            f"intervals if it holds the times between beats.{f' {columns}' * (len(header.channels) > 1)}"
        )

    def by_content(channel: Channel) -> SignalKind | None:
        column, time = rows.columns[channel.index], roles.time_of(channel)
        if len(filled := np.flatnonzero(np.isfinite(column))) < 2:
            return None
        rate_hz = time.rate_hz / float(np.median(np.diff(filled))) if time else stated_hz
        return recognise(as_signed(column[filled], unsigned_span(column)), rate_hz or 0)

    named = [channel for channel in header.channels if channel.index in rows.columns]
    hint = kind_mentioned(header.title) or kind_mentioned(request.file_name)
    return choose(roles.signals if request.channel is None else named, request, by_content, hint)


def _timing_notes(grid: Grid, time: TimeColumn, stated_hz: float | None) -> list[str]:
    notes = []
    if time.evidence:
        taken_as = "HHMMSS" if grid.has_packed_clock else time.guessed_unit
        times = f"The times in column {time.channel.number}" + f", taken as {taken_as}," * bool(taken_as)
        notes.append(f"{times} give {grid.rate_hz:.5g} samples a second.")
    if stated_hz and abs(grid.rate_hz / stated_hz - 1) > 0.01:
        notes.append(f"The stated rate, {stated_hz:g} Hz, disagrees with the times; the times were used.")
    if count := len(grid.gap_edges) // 2:
        notes.append(describe_gaps(count, np.diff(grid.gap_edges)[::2].sum() / grid.rate_hz))
    if count := grid.restarts:
        notes.append(f"Its clock is reset {count} time{'s' * (count > 1)}; each is a gap of 1 s.")
    return notes
