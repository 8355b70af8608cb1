"""Sliding-window statistics of beats and blocks: the vitals, and the input of EHO-RBM."""

from typing import Any

import numpy as np

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.ecg.analyzer import NO_BEATS, Beats, Scan
from pulsegate.models.ecg.beat_features import FEATURES
from pulsegate.models.ecg.frames import BLOCK_DELAY, BeatClass, Mark, sigmoid
from pulsegate.models.signal.breathing import breaths_per_min
from pulsegate.models.signal.buffer import History, sliding_rows
from pulsegate.models.signal.resample import BLOCK_S
from pulsegate.models.signal.rows import (
    correlation,
    deviation,
    highest,
    known,
    mean,
    or_else,
    quantiles,
    steps,
    total,
)
from pulsegate.models.signal.sinus import sinus_only

WINDOW_S, RECENT_S = 30.0, 10.0
WINDOW_BLOCKS, RECENT_BLOCKS = round(WINDOW_S / BLOCK_S), round(RECENT_S / BLOCK_S)
MIN_HRV_INTERVALS = 8
AF_FROM = 0.5
SWAYED_FEATURES = ("p_size", "t_size")
"""Breathing sways these, as it does the height and the spacing of beats."""
SHAPE_FEATURES = ("template_width", "p_height", "p_steadiness", "p_likeness", "wide_likeness", "beat_logit")
_COLUMNS = [FEATURES.index(name) for name in (*SWAYED_FEATURES, *SHAPE_FEATURES)]
_RECENT_MARKS = {"af": Mark.AF, "sinus": Mark.SINUS, "blocked_p": Mark.BLOCKED_P}

Statistics = dict[str, Floats]
"""One value for each window, or NaN where it could not be measured."""


class WindowStatistics:
    def __init__(self) -> None:
        self._beats = NO_BEATS
        self._blocks = History(WINDOW_BLOCKS, np.full((WINDOW_BLOCKS, len(Mark) + 4), np.nan))

    def push(self, scan: Scan, beats: Beats, last_blocks: Ints) -> Statistics:
        """Statistics of the windows that are complete after each of `last_blocks`, which `scan` holds."""
        rows = np.concatenate([scan.marks, scan.conditioned.band_energy], axis=1)
        rows[: max(0, BLOCK_DELAY - scan.first_block)] = np.nan
        rows = self._blocks.extend(rows)
        if len(beats.time_s):
            kept = np.searchsorted(self._beats.time_s, (scan.first_block - BLOCK_DELAY) * BLOCK_S - WINDOW_S)
            self._beats = Beats._make(
                np.concatenate([old[kept:], new]) for old, new in zip(self._beats, beats, strict=True)
            )
        if not len(last_blocks):
            return {}
        end_s = (last_blocks + 1 - BLOCK_DELAY) * BLOCK_S
        blocks = (
            sliding_rows(rows, WINDOW_BLOCKS)[last_blocks - scan.first_block + 1].transpose(2, 0, 1).copy()
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            return {
                "span_s": np.minimum(end_s, WINDOW_S),
                **_of_beats(self._beats, end_s),
                **_of_blocks(blocks),
            }


def _by_window(beats: Beats, end_s: Floats, columns: list[Any]) -> Floats:
    """Each column of the beats as a table, which has a row for each window and is filled up with NaN."""
    first, last = beats.time_s.searchsorted([end_s - WINDOW_S, end_s])
    places = first[:, None] + np.arange(max(3, (last - first).max()))
    places[places >= last[:, None]] = -1
    padded = np.full((len(columns), len(beats.time_s) + 1), np.nan)
    padded[:, :-1] = columns
    tables: Floats = padded.take(places, axis=1)
    return tables


def _of_beats(beats: Beats, end_s: Floats) -> Statistics:
    """Like sums are done in one call, since a call costs more than a window's beats do."""
    of_all = [beats.time_s, beats.interval_s, beats.trusted]
    of_trusted = [beats.classes, beats.af_probability, np.log(beats.height)]
    tables = _by_window(
        beats, end_s, [*of_all, *of_trusted, *beats.class_probabilities.T[1:], *beats.features.T[_COLUMNS]]
    )
    time_s, interval_s, is_trusted, classes, af, height = tables[:6]
    tables[3:] *= np.where(is_trusted == 1, 1, np.nan)
    ectopic, swayed, shapes = tables[6:8], tables[8 : -len(SHAPE_FEATURES)], tables[-len(SHAPE_FEATURES) :]
    age_s = end_s[:, None] - time_s
    recent, earlier, normal = np.where(
        [age_s < RECENT_S, age_s >= RECENT_S, classes == BeatClass.N], 1, np.nan
    )
    height, recent_s = height * normal, interval_s * recent
    mean_s, recent_mean_s, trusted_share, ectopic_share, af_mean, af_recent = mean(
        np.array([interval_s, recent_s, is_trusted, np.minimum(classes, 1), af, af * recent])
    )
    by_share = quantiles(
        np.array([interval_s, recent_s, interval_s * earlier, af]), (0, 0.1, 0.2, 0.5, 0.7, 0.9, 1)
    )
    shortest, short, _, median, _, long, longest = by_share[:, 0]
    recent_median, earlier_median, af_lowest = by_share[3, 1], by_share[4, 2], by_share[2, 3]
    changes = np.abs(steps(interval_s)) / median[:, None]
    median_change, recent_change = np.log(
        quantiles(np.array([changes, changes * recent[:, 1:]]), (0.5,))[0] + 0.005
    )
    interval_deviation_s, height_deviation = deviation(np.array([interval_s, height]))
    normal_s = interval_s[:, 1:] * normal[:, 1:] * normal[:, :-1]
    steps_ms = np.abs(steps(normal_s)) * 1000
    pnn50_percent = mean((steps_ms > 50) + 0 * steps_ms) * 100
    sinus_s = sinus_only(np.where(af[:, 1:] < AF_FROM, normal_s, np.nan))
    sinus_s[(known(sinus_s) < MIN_HRV_INTERVALS) | (af_mean >= AF_FROM)] = np.nan
    sways = np.array([sinus_s, height[:, 1:], *(swayed * normal)[:, :, 1:]]).swapaxes(0, 1)
    rate_bpm = 60 / mean_s
    statistics = {
        "rate_bpm": rate_bpm,
        "read_s": total(interval_s),
        "slowness": np.tanh((52 - rate_bpm) / 6),
        "fastness": np.tanh((rate_bpm - 100) / 8),
        "longest_s": np.minimum(longest, 5),
        "silence_s": np.fmin(-highest(-age_s), np.minimum(end_s, RECENT_S)),
        "trusted_share": trusted_share,
        "variation": np.log(interval_deviation_s / median + 0.005),
        "shortest_share": shortest / median,
        "short_share": short / median,
        "long_share": np.minimum(long / median, 2.5),
        "longest_share": np.minimum(longest / median, 3),
        "median_change": median_change,
        "largest_change": np.log(highest(changes) + 0.01),
        "interval_correlation": correlation(interval_s[:, 1:], interval_s[:, :-1]),
        "height_deviation": np.minimum(height_deviation, 1),
        "sdnn_ms": deviation(sinus_s) * 1000,
        "rmssd_ms": np.sqrt(mean(steps(sinus_s) ** 2)) * 1000,
        # The window model reads this one, also in AF.
        "pnn50_percent": np.where(known(normal_s) >= MIN_HRV_INTERVALS, pnn50_percent, np.nan),
        "ectopic_percent": ectopic_share * 100,
        "breathing_rate_per_min": breaths_per_min(age_s[:, 1:], sways, 60 / mean(sinus_s)),
        "af_mean": af_mean,
        "af_recent": af_recent,
        "af_lowest": af_lowest,
        "recent_rate_bpm": 60 / recent_mean_s,
        "recent_change": recent_change,
        "speed_up": or_else(np.log(earlier_median / recent_median), 0).clip(-0.8, 0.8),
    }
    of_ectopic = {
        "mean": np.sqrt(mean(ectopic)),
        "recent": mean(ectopic * recent),
        "highest": highest(ectopic),
        "count": np.log1p(total(ectopic**2)),
    }
    for row, kind in enumerate("sv"):
        statistics |= {f"{kind}_{name}": values[row] for name, values in of_ectopic.items()}
    return statistics | dict(zip(SHAPE_FEATURES, mean(shapes), strict=True))


def _of_blocks(blocks: Floats) -> Statistics:
    """`blocks` is by mark or band, window and block."""
    logits = blocks[: len(Mark)].clip(-12, 12)
    recent_shares = sigmoid(logits[:, :, -RECENT_BLOCKS:])
    logit, recent_logit, recent_share = mean(logits), mean(logits[:, :, -RECENT_BLOCKS:]), mean(recent_shares)
    energy = total(blocks[len(Mark) :])
    band_shares = np.log(energy / energy.sum(axis=0) + 1e-3)
    return {
        "vt_vf_recent": recent_share[Mark.VT_VF],
        "vt_vf_highest": highest(recent_shares[Mark.VT_VF]),
        "quality": 1 - recent_share[Mark.NOISE],
        "noise_share": mean(sigmoid(logits[Mark.NOISE])),
        "noise_logit": logit[Mark.NOISE],
        "af_logit": logit[Mark.AF],
        "other_logit": np.log(mean(np.exp(logits[Mark.OTHER]))),
        "other_mean": logit[Mark.OTHER],
        "sinus_logit": logit[Mark.SINUS],
        "blocked_p_highest": highest(logits[Mark.BLOCKED_P]),
        **{f"{name}_recent_logit": recent_logit[mark] for name, mark in _RECENT_MARKS.items()},
        **{f"{name}_recent_share": recent_share[mark] for name, mark in _RECENT_MARKS.items()},
        **{f"band_{number}": shares for number, shares in enumerate(band_shares)},
    }
