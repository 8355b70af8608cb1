"""An analysis in words, for the terminal and the report."""

from collections import Counter
from statistics import fmean

from pulsegate.analysis.result import Analysis, EpisodeSpan, Failure
from pulsegate.gateway.protocol.messages import LABELS, Level
from pulsegate.gateway.protocol.reasons import about, describe
from pulsegate.recordings.channels import KIND_NAMES

_RHYTHMS = {
    "normal": "normal",
    "af": "atrial fibrillation or flutter",
    "other": "other than normal",
    "unusable": "can't be judged",
}
_BEATS = {"N": "normal", "S": "supraventricular", "V": "ventricular", "Q": "unclassified"}
_LISTED_EPISODES = 8


def clock(time_s: float) -> str:
    minutes, seconds = divmod(int(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def span(seconds: float) -> str:
    minutes, whole_s = divmod(round(seconds), 60)
    if minutes >= 72 * 60:
        return f"{minutes / 1440:.0f} days"
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {whole_s} s" if minutes else f"{seconds:.{int(seconds < 9.95)}f} s"


def title(result: Analysis | Failure) -> str:
    return f"{result.file}, recording {result.recording}" if result.recording else result.file


def subtitle(analysis: Analysis) -> str:
    rate = f" at {analysis.rate_hz:.5g} Hz" if analysis.rate_hz else ""
    start = f", from {analysis.start:%Y-%m-%d %H:%M}" if analysis.start else ""
    return f"{span(analysis.duration_s)} of {KIND_NAMES[analysis.kind]}{rate}{start}"


def episode_name(episode: EpisodeSpan) -> str:
    return "Unusable signal" if episode.kind == "unusable" else describe(episode.kind)


def episode_time(analysis: Analysis, episode: EpisodeSpan) -> str:
    length = "to the end" if episode.end_s is None else f"for {span(analysis.length_s(episode))}"
    return f"from {clock(episode.start_s)} {length}"


def most_serious(analysis: Analysis, count: int) -> list[EpisodeSpan]:
    """That many episodes at most, in order of time."""

    def rank(episode: EpisodeSpan) -> tuple[bool, bool, float]:
        return (
            about(episode.kind).level != Level.HIGH,
            episode.kind == "unusable",
            -analysis.length_s(episode),
        )

    return sorted(sorted(analysis.episodes, key=rank)[:count], key=lambda episode: episode.start_s)


def findings(analysis: Analysis) -> dict[str, str]:
    found = {}
    if analysis.pressures:
        levels = Counter(LABELS[reading.level] for reading in analysis.pressures)
        found["Readings"] = ", ".join(f"{count:,} {label}" for label, count in levels.most_common())
        systolic = fmean(reading.systolic_mmhg for reading in analysis.pressures)
        diastolic = fmean(reading.diastolic_mmhg for reading in analysis.pressures)
        pulse = f", pulse {analysis.heart_rate_bpm:.0f}" if analysis.heart_rate_bpm else ""
        found["Mean"] = f"{systolic:.0f}/{diastolic:.0f} mmHg{pulse}"
    elif analysis.kind != "cuff":
        found["Heart rate"] = (
            f"{analysis.heart_rate_bpm:.0f} a minute" if analysis.heart_rate_bpm else "none to be seen"
        )
        needs_ecg = analysis.kind != "ecg" and analysis.rhythm == "unusable"
        found["Rhythm"] = _RHYTHMS[analysis.rhythm] + " without an ECG" * needs_ecg
        counts = Counter(analysis.beats.label)
        classes = ", ".join(f"{counts[label]:,} {name}" for label, name in _BEATS.items() if counts[label])
        found["Beats"] = classes or "none"
    if analysis.hrv:
        found["Variability"] = f"SDNN {analysis.hrv.sdnn_ms:.0f} ms, RMSSD {analysis.hrv.rmssd_ms:.0f} ms"
    if pressure := analysis.blood_pressure:
        mean = f", mean {pressure.mean_mmhg:.0f}" if pressure.mean_mmhg else ""
        found["Blood pressure"] = f"{pressure.systolic_mmhg:.0f}/{pressure.diastolic_mmhg:.0f} mmHg{mean}"
        found["Blood pressure"] += ", the latest" * bool(analysis.pressures)
    elif analysis.blood_pressure_reason:
        found["Blood pressure"] = f"no reading. {analysis.blood_pressure_reason}."
    return found


def risk_lines(analysis: Analysis) -> dict[str, str]:
    """For each level that occurs, the highest first: how long, and why."""
    lines: dict[str, str] = {}
    for level, seconds in analysis.seconds_by_level().items():
        changes = [change for change in analysis.risk if change.level == level]
        if changes and (seconds or level):
            reasons = dict.fromkeys(reason for change in changes for reason in change.reasons)
            why = f": {'; '.join(map(describe, reasons))}" if reasons else ""
            lines[LABELS[level]] = f"{span(seconds)} ({seconds / analysis.duration_s:.0%}){why}"
    return lines


def summary(analysis: Analysis) -> str:
    rows = list(findings(analysis).items())
    rows += [(f"Risk {label}", line) for label, line in risk_lines(analysis).items()]
    episodes = [
        f"{episode_name(episode)}, {episode_time(analysis, episode)}"
        for episode in most_serious(analysis, _LISTED_EPISODES)
    ]
    if more := len(analysis.episodes) - len(episodes):
        episodes.append(f"and {more} more, which the report and the JSON list")
    for heading, lines in (("Episodes", episodes), ("Notes", analysis.notes)):
        rows += [("" if number else heading, line) for number, line in enumerate(lines)]
    return "\n".join(
        [f"{title(analysis)}: {subtitle(analysis)}", *(f"  {name:<15}{text}" for name, text in rows)]
    )
