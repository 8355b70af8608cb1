"""What logging does to rows: packets come late or twice, and negative values are printed unsigned."""

import numpy as np

from pulsegate.common.arrays import Floats, Ints

LATEST_PACKET_S = 20.0
"""A clock that falls back by more has wrapped or been reset."""


def order_by_time(times_s: Floats, values: Floats) -> Ints:
    """The rows in the order in which they were measured, without repeated packets."""
    rows = np.arange(len(times_s))
    if (times_s[1:] >= times_s[:-1]).all():
        return rows
    # A row without a stamp, such as a leads-off mark, stays behind the one before it.
    times_s = times_s[np.maximum.accumulate(np.where(np.isfinite(times_s), rows, 0))]
    steps_s = np.diff(times_s)
    if not (steps_s < 0).any() or not (steps_s > 0).any():
        return rows
    step_s = float(np.median(steps_s[steps_s > 0]))
    parts = np.split(rows, np.flatnonzero(~(np.abs(steps_s) < LATEST_PACKET_S)) + 1)
    return np.concatenate([part[_sorted_if_better(times_s[part], values[part], step_s)] for part in parts])


def _sorted_if_better(times_s: Floats, values: Floats, step_s: float) -> Ints:
    """Late packets fill the holes that they left. Rows of a clock that was set back would collide instead."""
    starts = np.flatnonzero(np.diff(times_s, prepend=np.nan) != 0)
    _, firsts, stamps = np.unique(times_s[starts], return_index=True, return_inverse=True)
    repeats = firsts[stamps] != np.arange(len(starts))
    are_copies = (
        repeats.sum() > 1 and np.mean((values[starts] == values[starts[firsts[stamps]]])[repeats]) > 0.9
    )
    kept = np.flatnonzero(~np.repeat(repeats & are_copies, np.diff(starts, append=len(times_s))))
    in_time = np.sort(times_s[starts[~(repeats & are_copies)]])

    def uneven_steps(stamps_s: Floats) -> int:
        return int(np.count_nonzero(np.abs(np.diff(stamps_s) / step_s - 1) > 0.6))

    if uneven_steps(in_time) < uneven_steps(times_s[starts]):
        return kept[np.argsort(times_s[kept], kind="stable")]
    return np.arange(len(times_s))


def unsigned_span(values: Floats) -> int | None:
    """2 to the number of bits, if values hop between both ends of that range and never cross its middle."""
    values = values[np.isfinite(values)]
    span = next((2**bits for bits in (12, 16, 24, 32) if values.max(initial=0) < 2**bits), 0)
    hops = np.abs(np.diff(values))
    hops = hops[hops > span / 2]
    if len(hops) < 4 or values.min() < 0 or (values % 1).any():
        return None
    # An amplifier without electrodes hops too, but right from rail to rail.
    is_smooth = np.mean(np.abs(np.diff(as_signed(values, span))) > span / 2) < 0.01 * len(hops) / len(values)
    return span if is_smooth and np.mean(hops == span - 1) < 0.8 else None


def as_signed(values: Floats, span: int | None) -> Floats:
    return np.where(values >= span / 2, values - span, values) if span else values
