"""Describes each beat by its timing, and by how it differs from this person's recent normal beats."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.ecg.frames import Detections, Mark, sigmoid
from pulsegate.models.signal import conditioning
from pulsegate.models.signal.buffer import History, sliding, sliding_rows
from pulsegate.models.signal.rows import or_else, quantiles, steps, total

NEXT_BEAT_LIMIT_S = 0.72
"""The look-ahead reaches this far past a beat."""
LONGEST_LOSS_S = 0.095
"""An interval that lacks more is unknown. It lies between whole samples, or rounding would decide."""
TEMPLATE_BEATS = 24
BEFORE_S, AFTER_S = 0.32, 0.40
PARTS_S = {"p": (-0.27, -0.07), "qrs": (-0.07, 0.09), "wide": (-0.12, 0.16), "t": (0.12, 0.38)}
FIRST_STAGE = ("s_logit", "v_logit", "beat_logit", "af_logit")
"""The frame network's own opinion: the first columns, in the order of the beat network's outputs."""
FEATURES = (
    *FIRST_STAGE,
    *("noise_logit", "vt_vf_logit", "template_weight", "interval_known", "interval", "next_interval"),
    *("against_last", "against_median", "against_normal", "against_longer", "spread"),
    *(
        "height",
        "width",
        "template_width",
        "like_last",
        "like_second_last",
        "p_like_last",
        "p_height",
        "p_steadiness",
    ),
    *(f"{part}_{measure}" for measure in ("likeness", "distance", "size") for part in PARTS_S),
    *("standstill_logit", "sinus_logit", "blocked_p_logit", "regularity", "surprise", "against_longest"),
    *("p_like_late", "p_distance_late", "p_late_steadiness", "p_like_early", "p_like_second_last"),
    *("p_oddness", "qrs_oddness", "wide_oddness"),
)
"""A bundle reads as many of these as it was trained on, so add only at the end."""


def edges(part: str, rate_hz: float) -> list[int]:
    """The first sample of a part of a beat and the one after its last, counted from the QRS."""
    return [math.ceil(edge_s * rate_hz - 1e-6) for edge_s in PARTS_S[part]]


class Described(NamedTuple):
    time_s: Floats
    height: Floats
    """The QRS from peak to peak, in the source's unit."""
    missing_s: Floats
    """How much of the stream was missing before the beat."""
    features: NDArray[np.float32]
    qrs: Floats
    """One row of samples for each beat, wide enough for a ventricular one."""


class _Parts(NamedTuple):
    """Matrices that cut the `PARTS_S` out of beats, so that all parts are compared at once."""

    first: int
    length: int
    """Of a beat, in samples from its QRS."""
    qrs: slice
    wide: slice
    levelled: Floats
    """Gives the parts side by side, each without its offset and slope."""
    sums: Floats
    """Sums each of those."""
    widths: Ints


@lru_cache
def _parts(rate_hz: float) -> _Parts:
    first, last = -round(BEFORE_S * rate_hz), round(AFTER_S * rate_hz)
    spans = [slice(*(edge - first for edge in edges(part, rate_hz))) for part in PARTS_S]
    cuts = [level(np.eye(last - first)[:, span]) for span in spans]
    widths = np.array([cut.shape[1] for cut in cuts])
    sums = np.repeat(np.eye(len(cuts)), widths, axis=0)
    return _Parts(first, last - first, spans[1], spans[2], np.hstack(cuts), sums, widths)


class BeatDescriber:
    """Holds each detection back until the look-ahead has passed it."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz, self._parts = rate_hz, _parts(rate_hz)
        kept = round(3.2 * rate_hz)
        self._signal, self._missing_s = History.filled(kept), History.filled(kept)
        self._first_sample = -kept
        self._waiting = np.empty((0, 5 + len(Mark)))
        self._shapes = History(TEMPLATE_BEATS, np.zeros((TEMPLATE_BEATS, self._parts.length)))
        self._weights = History.filled(TEMPLATE_BEATS)
        self._intervals_s = History.filled(TEMPLATE_BEATS, np.nan)
        self._distances = History(TEMPLATE_BEATS, np.full((TEMPLATE_BEATS, 3), np.nan))
        self._last = np.array([[np.nan], [0.0]])

    def push(self, signal: Floats, missing: Floats, found: Detections, until_s: float) -> Described | None:
        """Take new signal and detections, and describe the beats before `until_s`."""
        signal = self._signal.extend(signal)
        missing_s = self._missing_s.extend(
            self._missing_s.tail[-1] + missing.cumsum(dtype=float) / self._rate_hz
        )
        first_sample = self._first_sample
        self._first_sample += len(missing)
        if len(found.time_s):
            self._waiting = np.concatenate([self._waiting, np.column_stack(found)])
        count = int(self._waiting[:, 0].searchsorted(until_s))
        if not count:
            return None
        next_s = np.concatenate([self._waiting[1:, 0], [np.inf]])[:count]
        rows, self._waiting = self._waiting[:count].T, self._waiting[count:]
        time_s, probability, logits, marks = rows[0], rows[1], rows[2:5], rows[5:]
        at, share = np.divmod((time_s + conditioning.DELAY_S) * self._rate_hz - first_sample, 1)
        at = at.astype(int)
        nearby = sliding(signal, self._parts.length + 1)[at + self._parts.first]
        shapes = nearby[:, :-1] + share[:, None] * steps(nearby)

        against_n = logits[1:] - logits[0]
        normal = 1 / (1 + np.exp(np.minimum(against_n, 30)).sum(axis=0))
        weights = self._weights.extend(normal**2 * probability * sigmoid(-marks[Mark.NOISE]) + 0.003)
        past_weights = sliding(weights[:-1], TEMPLATE_BEATS)
        beats = np.concatenate([self._last, [time_s, missing_s[at]]], axis=1)
        self._last = beats[:, -1:]
        interval_s, lost_s = steps(beats)
        logs = np.log(self._intervals_s.extend(np.where(lost_s < LONGEST_LOSS_S, interval_s, np.nan)))
        own, past = logs[TEMPLATE_BEATS:], sliding(logs[:-1], TEMPLATE_BEATS)
        longest = quantiles(past, (0.92,))[0]
        regularity = quantiles(sliding(np.abs(steps(logs[:-1])), TEMPLATE_BEATS - 1), (0.4,))[0] + 0.008
        # The beats that came latest are the likeliest to be the sinus node's, even where they are the fewest.
        lateness = or_else(np.exp(6 * np.minimum(past - longest[:, None], 0)), 0.01)
        height, shape_columns, group_columns = self._compare_shapes(shapes, past_weights, lateness)
        marks = (marks / 4).clip(-3, 3)
        columns = [
            *(against_n / 4).clip(-3, 3),
            np.log(probability / (1.0001 - probability)) / 4,
            *(marks[Mark.AF], marks[Mark.NOISE], marks[Mark.VT_VF]),
            np.sqrt(past_weights.sum(axis=1) / TEMPLATE_BEATS),
            *_compare_timing(own, past, next_s - time_s, past_weights),
            *shape_columns,
            *(marks[Mark.STANDSTILL], marks[Mark.SINUS], marks[Mark.BLOCKED_P]),
            np.log(regularity) + 3,
            np.arcsinh((own - past[:, -1]) / regularity) / 1.5,
            3 * (own - longest),
            *group_columns,
        ]
        features = np.array(columns, np.float32).clip(-4, 4)
        features[np.isnan(features)] = 0
        return Described(time_s, height, missing_s[at], features.T, level(shapes[:, self._parts.wide]))

    def _compare_shapes(
        self, shapes: Floats, past_weights: Floats, lateness: Floats
    ) -> tuple[Floats, list[Floats], list[Floats]]:
        """Against three means of the past beats: the normal ones, the late ones and the early ones."""
        parts, new, p = self._parts, slice(TEMPLATE_BEATS, None), slice(self._parts.widths[0])
        height = np.ptp(shapes[:, parts.qrs], axis=1) + 1e-30
        scaled = shapes / height[:, None]
        scaled[:, -1] = np.log(height)  # No part reaches the last sample.
        joined = self._shapes.extend(scaled)
        shares = np.array([past_weights, lateness, 1.01 - lateness])
        shares /= _nan_if_zero(shares.sum(axis=2, keepdims=True))
        means = shares.swapaxes(0, 1) @ sliding_rows(joined[:-1], TEMPLATE_BEATS)
        template = means[:, 0]
        beats, usual = joined @ parts.levelled, template @ parts.levelled
        own = beats[new]
        late, early = means[:, 1:].swapaxes(0, 1) @ parts.levelled[:, p]
        norms, usual_norms, apart = (
            np.sqrt(rows**2 @ parts.sums).T + 1e-9 for rows in (beats, usual, own - usual)
        )
        own_norms = norms[:, new]
        likeness = _unlikeness((own * usual @ parts.sums).T, own_norms * usual_norms)
        like_last, like_second_last = (
            _unlikeness((own * beats[earlier] @ parts.sums).T, own_norms * norms[:, earlier])
            for earlier in (slice(TEMPLATE_BEATS - back, -back) for back in (1, 2))
        )
        distance = np.log(apart / np.sqrt(parts.widths)[:, None] + 0.005) + 3
        distances = self._distances.extend(distance[:3].T).T.copy()
        usual_distances = quantiles(sliding(distances, TEMPLATE_BEATS)[:, :-1], (0.4,))[0]
        own_p, own_p_norm, p_norm, late_norm = own[:, p], own_norms[0], usual_norms[0], _norm(late)
        past_p_norms = np.vecdot(sliding(norms[0, :-1].copy(), TEMPLATE_BEATS), shares[:2])
        by_group = [
            _unlikeness(np.vecdot(own_p, late), own_p_norm * late_norm),
            np.log(_norm(own_p - late) / (own_p_norm + late_norm) + 0.02) * 2 + 1.5,
            2 * late_norm / (past_p_norms[1] + 1e-9),
            _unlikeness(np.vecdot(own_p, early), own_p_norm * _norm(early)),
            like_second_last[0],
            *(distance[:3] - usual_distances),
        ]
        against_template = [
            2 * (scaled[:, -1] - template[:, -1]),
            2 * np.log(own_norms[2] / _norm(steps(scaled[:, parts.wide]))) - 1,
            2 * np.log(usual_norms[2] / _norm(steps(template[:, parts.wide]))) - 1,
            *(like_last[2], like_second_last[2], like_last[0]),
            np.log(p_norm + 0.02) + 2,
            2 * p_norm / (past_p_norms[0] + TEMPLATE_BEATS * 1e-9),
            *likeness,
            *distance,
            *np.log((own_norms + 0.02) / (usual_norms + 0.02)),
        ]
        return height, against_template, by_group


def _compare_timing(own: Floats, past: Floats, next_s: Floats, past_weights: Floats) -> list[Floats]:
    """`own` and `past` are logarithms of intervals."""
    normal = total(past * past_weights) / _nan_if_zero(np.vecdot(past_weights, past == past))
    shorter, median, longer = quantiles(past[:, -9:], (0.2, 0.5, 0.8))
    return [
        own == own,
        2 * own + 0.5,
        3 * np.log(np.minimum(next_s, NEXT_BEAT_LIMIT_S) / NEXT_BEAT_LIMIT_S),
        *5 * (own - np.array([past[:, -1], median, normal, longer])),
        np.sqrt(5 * (longer - shorter)),
    ]


def _nan_if_zero(values: Floats) -> Floats:
    return np.where(values > 0, values, np.nan)


def _norm(rows: Floats) -> Floats:
    norms: Floats = np.sqrt(np.vecdot(rows, rows)) + 1e-9
    return norms


def level(rows: Floats) -> Floats:
    """Without the offset and the slope that baseline wander leaves."""
    return rows @ _leveller(rows.shape[1])


@lru_cache
def _leveller(width: int) -> Floats:
    ramp = np.arange(width) - (width - 1) / 2
    matrix: Floats = np.eye(width) - 1 / width - np.outer(ramp, ramp) / (ramp @ ramp)
    return matrix


def _unlikeness(products: Floats, norms: Floats) -> Floats:
    """Correlation on a scale that spreads out the values near 1."""
    spread: Floats = np.log(1.005 - products / norms) / 2 + 1
    return spread


def correlation_of(unlikeness: Floats) -> Floats:
    return 1.005 - np.exp(2 * (unlikeness - 1))
