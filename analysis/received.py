"""A device's messages as a `Timeline`, so that a receiver arrives at the figures that `analyze` gives."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from pulsegate.analysis.result import Beats, EpisodeSpan, Stretch
from pulsegate.analysis.timeline import Timeline
from pulsegate.common.arrays import Floats
from pulsegate.gateway.protocol.messages import HeartLog
from pulsegate.gateway.protocol.reasons import SVT, VENTRICULAR_RUN, VT_VF

DRIFT_S = 0.5
"""Logs that meet within this are one run of samples, whose own clock times the beats best."""
BREAK_S = 0.05
"""Left between logs that overlap, so that no interval spans the step of a clock."""
_LABEL_OF_RUN = {VT_VF: "V", VENTRICULAR_RUN: "V", SVT: "S"}


class Heard(NamedTuple):
    beats: Beats
    episodes: list[EpisodeSpan]
    recorded: list[Stretch]


def timeline_of(logs: Iterable[tuple[float, HeartLog]]) -> Timeline:
    """From one device's logs, each with its message's time in seconds, in order of time and once each."""
    return Timeline(*join_logs(logs))


def join_logs(logs: Iterable[tuple[float, HeartLog]]) -> Heard:
    recorded: list[Stretch] = []
    offsets_s, origins_s, labels = array("d"), array("d"), list[str]()
    episodes: dict[str, list[EpisodeSpan]] = {}
    for time_s, log in logs:
        start_s, last = time_s + log.start_offset_s, recorded[-1] if recorded else None
        if last and last.kind == log.signal and abs(start_s - last.end_s) < DRIFT_S:
            time_s += last.end_s - start_s
            recorded[-1] = replace(last, end_s=round(time_s + log.end_offset_s, 3))
        else:
            start_s = max(start_s, last.end_s + BREAK_S) if last else start_s
            if start_s >= time_s + log.end_offset_s:
                continue
            recorded.append(Stretch(round(start_s, 3), round(time_s + log.end_offset_s, 3), log.signal))
        offsets_s.fromlist(log.beat_offsets_s)
        origins_s.append(time_s)
        labels.append(log.beat_labels)
        for logged in log.episodes:
            span_s = round(time_s + logged.start_offset_s, 3), round(time_s + logged.end_offset_s, 3)
            _add(episodes.setdefault(logged.kind, []), EpisodeSpan(logged.kind, *span_s, raised_s=time_s))
    beats = _rising(np.repeat(origins_s, list(map(len, labels))) + offsets_s, "".join(labels))
    return Heard(beats, [episode for of_kind in episodes.values() for episode in of_kind], recorded)


def corrected(heard: Heard, kinds: Iterable[tuple[EpisodeSpan, str | None]]) -> Heard:
    """With these episodes in place of its own, each as the kind beside it. None is no episode at all.

    A run's beats change with it: those of a VT that was none are no longer ventricular.
    """
    times_s, labels, episodes = heard.beats.time_s, bytearray("".join(heard.beats.label).encode()), []
    for episode, kind in kinds:
        if kind:
            episodes.append(replace(episode, kind=kind))
        was, becomes = _LABEL_OF_RUN.get(episode.kind), _LABEL_OF_RUN.get(kind or "")
        if was != becomes:
            end_s = episode.start_s if episode.end_s is None else episode.end_s
            own = slice(
                bisect_left(times_s, episode.start_s - BREAK_S), bisect_right(times_s, end_s + BREAK_S)
            )
            old = labels[own].decode()
            labels[own] = (becomes * len(old) if becomes else old.replace(was or "", "N")).encode()
    return Heard(_packed(times_s, labels.decode()), episodes, heard.recorded)


def _rising(times_s: Floats, labels: str) -> Beats:
    """Without those that a step of a clock has put before an earlier one."""
    times_s.round(3, out=times_s)
    is_later = np.ones(len(times_s), bool)
    is_later[1:] = times_s[1:] > np.maximum.accumulate(times_s[:-1])
    kept = np.frombuffer(labels.encode(), "S1")[is_later]
    return _packed(array("d", times_s[is_later].tobytes()), kept.tobytes().decode())


def _packed(times_s: Sequence[float], labels: str) -> Beats:
    """An array and a string read like lists, in which a month's beats would take 100 MB more."""
    return Beats(cast(list[float], times_s), cast(list[str], labels))


def _add(of_kind: list[EpisodeSpan], episode: EpisodeSpan) -> None:
    """Episodes of a kind never overlap, so one that does is a later word on the same."""
    if of_kind and episode.start_s < max(of_kind[-1].start_s + BREAK_S, (of_kind[-1].end_s or 0) - BREAK_S):
        earlier = of_kind.pop()
        episode = replace(episode, start_s=min(earlier.start_s, episode.start_s), raised_s=earlier.raised_s)
    of_kind.append(episode)
