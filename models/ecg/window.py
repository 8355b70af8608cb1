"""Sliding-window statistics of beats and blocks: the vitals, and the input of EHO-RBM."""

import numpy as np

from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.models.ecg.analyzer import NO_BEATS, Beats, Scan
from pulsegate.models.ecg.beat_features import FEATURES, quantiles
from pulsegate.models.ecg.frames import BLOCK_DELAY, BeatClass, Mark, sigmoid
from pulsegate.models.signal.buffer import History
from pulsegate.models.signal.resample import BLOCK_S

WINDOW_S, RECENT_S = 30.0, 10.0
WINDOW_BLOCKS, RECENT_BLOCKS = round(WINDOW_S / BLOCK_S), round(RECENT_S / BLOCK_S)
MIN_HRV_INTERVALS = 8
BREATHS_PER_MIN = np.arange(8, 37, dtype=np.float32)
SHAPE_FEATURES = ("template_width", "p_height", "p_steadiness", "p_likeness", "wide_likeness", "beat_logit")

Statistics = dict[str, Floats]
"""One value for each window, or NaN where it could not be measured."""


class WindowStatistics:
    def __init__(self) -> None:
        self._beats = NO_BEATS
        self._blocks = History(WINDOW_BLOCKS, np.full((WINDOW_BLOCKS, len(Mark) + 4), np.nan))

    def push(self, scan: Scan, beats: Beats, last_blocks: Ints) -> Statistics:
        """Statistics of the windows that are complete after each of `last_blocks`, which `scan` holds."""
        rows = np.hstack([scan.marks, scan.conditioned.band_energy])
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
        blocks = rows[(last_blocks - scan.first_block + 1)[:, None] + np.arange(WINDOW_BLOCKS)]
        with np.errstate(invalid="ignore", divide="ignore"):
            return {
                "span_s": np.minimum(end_s, WINDOW_S),
                **_of_beats(self._beats, end_s),
                **_of_blocks(blocks),
            }


def mean(rows: Floats) -> Floats:
    known = ~np.isnan(rows)
    means: Floats = np.where(known, rows, 0).sum(axis=1) / known.sum(axis=1)
    return means


def deviation(rows: Floats) -> Floats:
    """The population standard deviation."""
    return np.sqrt(mean((rows - mean(rows)[:, None]) ** 2))


def correlation(one: Floats, other: Floats) -> Floats:
    """Pearson's, over the places where both are known; 0 where one is constant."""
    one, other = one + 0 * other, other + 0 * one
    covariance = mean((one - mean(one)[:, None]) * (other - mean(other)[:, None]))
    return covariance / np.maximum(deviation(one) * deviation(other), 1e-12)


def _highest(rows: Floats) -> Floats:
    highest: Floats = np.fmax.reduce(rows, axis=1)
    return highest


def _of_beats(beats: Beats, end_s: Floats) -> Statistics:
    first, last = np.searchsorted(beats.time_s, [end_s - WINDOW_S, end_s])
    places = first[:, None] + np.arange(max(3, (last - first).max()))
    places[places >= last[:, None]] = -1

    def table(values: Floats | Bools | Ints) -> Floats:
        """One row for each window, filled up with NaN."""
        rows: Floats = np.append(values, np.nan)[places]
        return rows

    def trusted(values: Floats | Bools | Ints) -> Floats:
        return table(np.where(beats.trusted, values, np.nan))

    age_s = end_s[:, None] - table(beats.time_s)
    is_recent = age_s < RECENT_S
    interval_s, classes, af = table(beats.interval_s), trusted(beats.classes), trusted(beats.af_probability)
    shortest, short, median, long, longest = quantiles(interval_s, (0, 0.1, 0.5, 0.9, 1))
    changes = np.abs(np.diff(interval_s)) / median[:, None]
    normal = classes == BeatClass.N
    normal_s = np.where(normal[:, 1:] & normal[:, :-1], interval_s[:, 1:], np.nan)
    steps_ms = np.abs(np.diff(normal_s)) * 1000
    enough = np.where(np.count_nonzero(~np.isnan(normal_s), axis=1) >= MIN_HRV_INTERVALS, 1, np.nan)
    height = np.where(normal, np.log(table(beats.height)), np.nan)
    rate_bpm = 60 / mean(interval_s)
    statistics = {
        "rate_bpm": rate_bpm,
        "read_s": np.nansum(interval_s, axis=1),
        "slowness": np.tanh((52 - rate_bpm) / 6),
        "fastness": np.tanh((rate_bpm - 100) / 8),
        "longest_s": longest.clip(max=5),
        "silence_s": np.fmin(-_highest(-age_s), np.minimum(end_s, RECENT_S)),
        "trusted_share": mean(table(beats.trusted)),
        "variation": np.log(deviation(interval_s) / median + 0.005),
        "shortest_share": shortest / median,
        "short_share": short / median,
        "long_share": (long / median).clip(max=2.5),
        "longest_share": (longest / median).clip(max=3),
        "median_change": np.log(quantiles(changes, (0.5,))[0] + 0.005),
        "largest_change": np.log(_highest(changes) + 0.01),
        "interval_correlation": correlation(interval_s[:, 1:], interval_s[:, :-1]),
        "height_deviation": deviation(height).clip(max=1),
        "sdnn_ms": deviation(normal_s) * 1000 * enough,
        "rmssd_ms": np.sqrt(mean(steps_ms**2)) * enough,
        "pnn50_percent": mean((steps_ms > 50) + 0 * steps_ms) * 100 * enough,
        "ectopic_percent": mean(trusted(beats.classes != BeatClass.N)) * 100,
        "breathing_rate_per_min": _breathing(age_s[:, 1:], height[:, 1:], normal_s, rate_bpm),
        "af_mean": mean(af),
        "af_recent": mean(np.where(is_recent, af, np.nan)),
        "af_lowest": quantiles(af, (0.2,))[0],
    }
    recent_s = np.where(is_recent, interval_s, np.nan)
    recent_median, earlier_median = (
        quantiles(recent_s, (0.5,))[0],
        quantiles(np.where(is_recent, np.nan, interval_s), (0.7,))[0],
    )
    statistics |= {
        "recent_rate_bpm": 60 / mean(recent_s),
        "recent_change": np.log(quantiles(np.where(is_recent[:, 1:], changes, np.nan), (0.5,))[0] + 0.005),
        "speed_up": np.nan_to_num(np.log(earlier_median / recent_median)).clip(-0.8, 0.8),
    }
    for kind in (BeatClass.S, BeatClass.V):
        likely = trusted(beats.class_probabilities[:, kind])
        statistics[f"{kind.name.lower()}_mean"] = np.sqrt(mean(likely))
        statistics[f"{kind.name.lower()}_recent"] = mean(np.where(is_recent, likely, np.nan))
        statistics[f"{kind.name.lower()}_highest"] = _highest(likely)
        statistics[f"{kind.name.lower()}_count"] = np.log1p(np.nansum(likely**2, axis=1))
    return statistics | {
        name: mean(trusted(beats.features[:, FEATURES.index(name)])) for name in SHAPE_FEATURES
    }


def _of_blocks(blocks: Floats) -> Statistics:
    logits = blocks[:, :, : len(Mark)].clip(-12, 12)
    vt_vf, noise, af, other = (logits[:, :, mark] for mark in (Mark.VT_VF, Mark.NOISE, Mark.AF, Mark.OTHER))
    recent = {
        mark.name.lower(): logits[:, -RECENT_BLOCKS:, mark] for mark in (Mark.AF, Mark.SINUS, Mark.BLOCKED_P)
    }
    energy = np.nansum(blocks[:, :, len(Mark) :], axis=1)
    band_shares = np.log(energy / energy.sum(axis=1, keepdims=True) + 1e-3)
    return {
        "vt_vf_recent": mean(sigmoid(vt_vf[:, -RECENT_BLOCKS:])),
        "vt_vf_highest": _highest(sigmoid(vt_vf[:, -RECENT_BLOCKS:])),
        "quality": mean(sigmoid(-noise[:, -RECENT_BLOCKS:])),
        "noise_share": mean(sigmoid(noise)),
        "noise_logit": mean(noise),
        "af_logit": mean(af),
        "other_logit": np.log(mean(np.exp(other))),
        "other_mean": mean(other),
        "sinus_logit": mean(logits[:, :, Mark.SINUS]),
        "blocked_p_highest": _highest(logits[:, :, Mark.BLOCKED_P]),
        **{f"{name}_recent_logit": mean(rows) for name, rows in recent.items()},
        **{f"{name}_recent_share": mean(sigmoid(rows)) for name, rows in recent.items()},
        **{f"band_{number}": shares for number, shares in enumerate(band_shares.T)},
    }


def _breathing(age_s: Floats, height: Floats, interval_s: Floats, rate_bpm: Floats) -> Floats:
    """Breathing sways the height and the spacing of beats. NaN unless one rate explains much of that."""
    angles = np.nan_to_num(age_s).astype(np.float32)[:, :, None] * (
        BREATHS_PER_MIN * np.float32(2 * np.pi / 60)
    )
    series = np.stack([values - mean(values)[:, None] for values in (height, interval_s)], axis=1)
    counts = np.count_nonzero(~np.isnan(series), axis=2)
    series = np.nan_to_num(series).astype(np.float32)
    power = (series @ np.cos(angles)) ** 2 + (series @ np.sin(angles)) ** 2
    explained = 2 * power / ((series**2).sum(axis=2) * counts + 1e-12)[:, :, None]
    both = explained.sum(axis=1) * (rate_bpm[:, None] > 2 * BREATHS_PER_MIN)
    best = both.argmax(axis=1)
    clear = (both.max(axis=1) > 0.6) & (best > 0) & (counts.min(axis=1) >= 18)
    return np.where(clear, BREATHS_PER_MIN[best], np.nan)
