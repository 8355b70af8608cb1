"""An analysis drawn with matplotlib."""

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from pulsegate.analysis import wording
from pulsegate.analysis.charts import rate_steps
from pulsegate.analysis.result import Analysis
from pulsegate.analysis.selection import by_kind
from pulsegate.analysis.series import Series
from pulsegate.analysis.timeline import Timeline
from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import UNUSABLE, about
from pulsegate.recordings import Track
from pulsegate.recordings.channels import KIND_NAMES

SHOWN_S, LONGEST_SHOWN_S, LEAD_IN_S = 10.0, 600.0, 3.0
_INK, _GREY, _AMBER, _RED = "#123f7a", "#7c8693", "#b06a00", "#c62828"
_MOST_LETTERS = 80


class _ShownOnce(Figure):
    def _repr_html_(self) -> None:
        """A notebook calls this to show a cell's value, and then shows every figure that is still open."""
        if type(self.canvas) is FigureCanvasAgg:  # A window or a widget must stay open.
            pyplot.close(self)


def plot(analysis: Analysis, series: Series | None, start_s: float | None, end_s: float | None) -> Figure:
    kinds = by_kind(analysis)
    length_s = LONGEST_SHOWN_S if analysis.kind == "cuff" else SHOWN_S
    if start_s is None:
        worst_s = next((found[0].start_s for kind, found in kinds.items() if kind != UNUSABLE), 0.0)
        start_s = max(worst_s - LEAD_IN_S if end_s is None else end_s - length_s, analysis.start_s)
    end_s = min(start_s + length_s if end_s is None else end_s, analysis.end_s)
    if not 0 < end_s - start_s <= LONGEST_SHOWN_S:
        whole = f"{analysis.start_s:g} to {analysis.end_s:g} s"
        raise InputError(f"choose up to {LONGEST_SHOWN_S:g} s to show, within {whole}.")
    tracks = series.tracks_at(start_s) if series else []
    heights = [2.2] * len(tracks) + [2.2] + [0.5 + 0.25 * len(kinds)] * bool(kinds)
    figure = pyplot.figure(figsize=(11, sum(heights) + 0.6), layout="constrained", FigureClass=_ShownOnce)
    figure.suptitle(wording.title(analysis), parse_math=False)
    axes = list(figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0])
    for own, track in zip(axes, tracks, strict=False):
        _draw_signal(own, track, analysis, start_s, end_s)
    rate, *lanes = axes[len(tracks) :]
    times_s, low_bpm, mean_bpm, high_bpm = rate_steps(
        Timeline.of(analysis), analysis.start_s, analysis.duration_s
    )
    rate.fill_between(times_s, low_bpm, high_bpm, color=_INK, alpha=0.2, linewidth=0)
    rate.plot(times_s, mean_bpm, color=_INK)
    rate.axvspan(start_s, end_s, color=_GREY, alpha=0.3)
    rate.set(xlim=(analysis.start_s, analysis.end_s), ylabel="beats a minute")
    for lane in lanes:
        lane.sharex(rate)
        for row, (kind, episodes) in enumerate(kinds.items()):
            colour = _GREY if kind == UNUSABLE else _RED if about(kind).level == Level.HIGH else _AMBER
            lane.broken_barh(
                [(one.start_s, analysis.length_s(one)) for one in episodes], (-row - 0.4, 0.8), color=colour
            )
        lane.set_yticks(-np.arange(len(kinds)), list(kinds))
    axes[-1].set_xlabel("seconds from the first sample")
    return figure


def _draw_signal(axes: Axes, track: Track, analysis: Analysis, start_s: float, end_s: float) -> None:
    waveform = track.between(start_s, end_s)
    samples = waveform.samples * (track.mv_per_unit or 1)
    if waveform.faults is not None:
        samples = np.where(waveform.faults, np.nan, samples)
    axes.plot(waveform.start_s + np.arange(len(samples)) / track.rate_hz, samples, color=_INK, linewidth=0.8)
    unit = " (mV)" if track.mv_per_unit else " (mmHg)" if track.kind == "cuff" else ""
    axes.set(xlim=(start_s, end_s), ylabel=KIND_NAMES[track.kind] + unit)
    first, stop = np.searchsorted(analysis.beats.time_s, [start_s, end_s])
    for beat in range(first, stop) if track.kind == "ecg" else ():
        label = analysis.beats.label[beat]
        if stop - first <= _MOST_LETTERS or label in "SV":
            colour, place = {"S": _AMBER, "V": _RED}.get(label, _GREY), axes.get_xaxis_transform()
            axes.text(analysis.beats.time_s[beat], 1.02, label, color=colour, ha="center", transform=place)
