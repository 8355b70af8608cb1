"""Files that hold only the times between beats, as a chest strap or a wrist band gives them."""

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import INTERVAL_NAME, Channel, find, listing
from pulsegate.recordings.recording import Recording, Request, describe_gaps
from pulsegate.recordings.rows import Header, Rows
from pulsegate.sensors.chunks import Heartbeat
from pulsegate.sensors.text.names import kind_mentioned, named_kind, words

USUAL_S = (0.2, 3.0)
_TOLERANCE_S, _PHONE_TOLERANCE_S = 0.15, 2.0
"""How late a stamp may be with no beat lost: by the sensor's own clock, and where a phone stamps bunches."""


def interval_column(header: Header, rows: Rows, request: Request) -> Channel | None:
    """Numbers alone never show intervals: an ECG in converter counts lies in the same range."""
    numbers = [channel for channel in header.channels if header.types[channel.index] == "number"]
    if request.channel is not None:
        numbers = [channel for channel in numbers if channel == find(header.channels, request.channel)]
    is_waveform = request.rate_hz or header.rate_hz or any(named_kind(channel.name) for channel in numbers)
    if not request.wants_intervals and (request.kind or is_waveform):
        return None
    fitting = [channel for channel in numbers if _unit_s(rows.columns[channel.index])]
    if named := [channel for channel in fitting if INTERVAL_NAME.search(words(channel.name))]:
        # Beside a waveform under an odd name, the column has a value at each beat only, or repeats it.
        is_own = np.mean(np.abs(np.diff(rows.columns[named[0].index])) > 0) > 0.3
        return named[0] if is_own or request.wants_intervals else None
    title = f"{header.title} {request.file_name}"
    if len(fitting) == 1 and (
        request.wants_intervals or (INTERVAL_NAME.search(words(title)) and not kind_mentioned(title))
    ):
        return fitting[0]
    if request.wants_intervals:
        raise InputError(
            "no one column holds times between beats, in seconds or milliseconds. "
            f"Give `channel=` one of: {listing(header.channels)}."
        )
    return None


def from_intervals(header: Header, blocks: list[Rows], channel: Channel) -> Recording:
    columns = {index: np.concatenate([rows.columns[index] for rows in blocks]) for index in blocks[0].columns}
    unit_s = _unit_s(blocks[0].columns[channel.index])
    intervals_s = columns.pop(channel.index) * unit_s
    has_beat = intervals_s > 0
    after_hole = np.diff(np.flatnonzero(has_beat), prepend=-1) > 1
    intervals_s = intervals_s[has_beat]
    stamps_s = next(
        filter(len, (_as_stamps(column[has_beat], intervals_s) for column in columns.values())), ()
    )
    lost_s = (
        _lost_s(np.asarray(stamps_s), intervals_s) if len(stamps_s) else after_hole * np.median(intervals_s)
    )
    times_s = np.cumsum(intervals_s + lost_s)
    notes = [
        f"Read signal {channel.number} as beat intervals, in {'seconds' if unit_s == 1 else 'milliseconds'}."
    ]
    if count := int(np.count_nonzero(lost_s)):
        notes.append(describe_gaps(count, lost_s.sum()))
    beats = [Heartbeat(0.0, follows_gap=True), *map(Heartbeat, times_s.tolist(), (lost_s > 0).tolist())]
    return Recording(beats=beats, notes=notes, started=header.started)


def _unit_s(column: Floats) -> float:
    """Seconds or milliseconds, whichever makes most values intervals of a heart; 0 if neither does."""
    values = column[column > 0]
    for unit_s in (1, 1e-3):
        is_usual = (values * unit_s > USUAL_S[0]) & (values * unit_s < USUAL_S[1])
        if len(values) > 2 and is_usual.mean() > 0.8 and np.mean(np.diff(values) > 0) < 0.9:
            return unit_s
    return 0


def _as_stamps(column: Floats, intervals_s: Floats) -> Floats:
    """The column in seconds, if it rises as fast as the beats add up; otherwise empty."""
    steps = np.diff(column)
    if not np.isfinite(column).all() or len(steps) < 2 or np.mean(steps < 0) > 0.02 or np.all(steps == 1):
        return np.empty(0)
    lag = min(8, len(steps))
    elapsed_s = np.cumsum(intervals_s)
    pace = float(np.median((column[lag:] - column[:-lag]) / (elapsed_s[lag:] - elapsed_s[:-lag])))
    for per_second in (1, 1e3, 1e6, 1e9):
        if 0.5 < pace / per_second < 0.9:
            raise InputError(
                "its intervals add up to more time than its stamps show. Save one row for each beat."
            )
        if 0.9 <= pace / per_second < 30:
            stamps_s = column / per_second
            # A clock without a date falls back at midnight.
            return stamps_s + 86_400 * np.cumsum(np.diff(stamps_s, prepend=stamps_s[0]) < -43_200)
    return np.empty(0)


def _lost_s(stamps_s: Floats, intervals_s: Floats) -> Floats:
    """Before each beat, the time that no interval accounts for and that the stamps never make up."""
    is_exact = np.median(np.abs(np.diff(stamps_s) - intervals_s[1:])) < 0.005
    late_s = np.minimum.accumulate((stamps_s - np.cumsum(intervals_s))[::-1])[::-1]
    lost_s = np.diff(late_s, prepend=late_s[0])
    return np.where(lost_s > (_TOLERANCE_S if is_exact else _PHONE_TOLERANCE_S), lost_s, 0)
