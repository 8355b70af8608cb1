"""Which episodes to show, where there is no room for all."""

from itertools import chain, zip_longest

from pulsegate.analysis.result import Analysis, EpisodeSpan
from pulsegate.gateway.protocol.reasons import BRADYCARDIA, TABLE, TACHYCARDIA, UNUSABLE


def by_kind(analysis: Analysis) -> dict[str, list[EpisodeSpan]]:
    """The most urgent kind first, and within each the worst episode."""

    def mildness(episode: EpisodeSpan) -> tuple[float, float]:
        extreme_bpm = {
            BRADYCARDIA: episode.min_rate_bpm or float("inf"),
            TACHYCARDIA: -(episode.max_rate_bpm or 0),
        }.get(episode.kind, 0)
        return extreme_bpm, -analysis.length_s(episode)

    groups: dict[str, list[EpisodeSpan]] = {kind: [] for kind in TABLE}
    for episode in sorted(analysis.episodes, key=mildness):
        groups[episode.kind].append(episode)
    return {kind: episodes for kind, episodes in groups.items() if episodes}


def most_serious(analysis: Analysis, count: int) -> list[EpisodeSpan]:
    """The worst of each kind, then the second worst, and so on; given in order of time."""
    groups = by_kind(analysis)
    unusable = groups.pop(UNUSABLE, [])
    ranked = [*filter(None, chain(*zip_longest(*groups.values()))), *unusable]
    return sorted(ranked[:count], key=lambda episode: episode.start_s)
