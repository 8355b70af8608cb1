"""Sliding-window statistics of beats and blocks: the vitals, and the input of EHO-RBM."""

import numpy as np

from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.models.ecg.analyzer import NO_BEATS, Beats, Scan
from pulsegate.models.ecg.beat_features import FEATURES, quantiles
from pulsegate.models.ecg.frames import BLOCK_DELAY, BeatClass, Mark, sigmoid
from pulsegate.models.signal.breathing import breaths_per_min
from pulsegate.models.signal.buffer import History
from pulsegate.models.signal.resample import BLOCK_S
from pulsegate.models.signal.sinus import sinus_only

WINDOW_S, RECENT_S = 30.0, 10.0
WINDOW_BLOCKS, RECENT_BLOCKS = round(WINDOW_S / BLOCK_S), round(RECENT_S / BLOCK_S)
MIN_HRV_INTERVALS = 8
AF_FROM = 0.5
SWAYED_FEATURES = ("p_size", "t_size")
"""Breathing sways these, as it does the height and the spacing of beats."""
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
    sinus_s = sinus_only(np.where(af[:, 1:] < AF_FROM, normal_s, np.nan))
    sinus_s[(np.count_nonzero(~np.isnan(sinus_s), axis=1) < MIN_HRV_INTERVALS) | (mean(af) >= AF_FROM)] = (
        np.nan
    )
    height = np.where(normal, np.log(table(beats.height)), np.nan)
    shapes = (table(beats.features[:, FEATURES.index(name)]) for name in SWAYED_FEATURES)
    swayed = [np.where(normal, values, np.nan)[:, 1:] for values in (height, *shapes)]
    breaths = breaths_per_min(age_s[:, 1:], np.stack([sinus_s, *swayed], axis=1), 60 / mean(sinus_s))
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
        "sdnn_ms": deviation(sinus_s) * 1000,
        "rmssd_ms": np.sqrt(mean(np.diff(sinus_s) ** 2)) * 1000,
        # The window model reads this one, also in AF.
        "pnn50_percent": mean((steps_ms > 50) + 0 * steps_ms) * 100 * enough,
        "ectopic_percent": mean(trusted(beats.classes != BeatClass.N)) * 100,
        "breathing_rate_per_min": breaths,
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
