"""Choosing among a file's signals by their names and units."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import SignalKind
from pulsegate.sensors.recordings.recording import Request

# The first pattern that matches names the kind; within a kind, an earlier one is the better signal.
_NAMES: list[tuple[SignalKind, str]] = [
    ("ecg", r"\b(ml|lead|d)?(ii)\b"),
    ("ecg", r"ecg|ekg|экг|心電|心电|심전도|ad ?8232|ele[ck]tro[ck]ardio"),
    ("ecg", r"\b(ml|lead|d)?(i|iii)\b|\blead\b"),
    ("ecg", r"\b(m?v ?[1-6]|av[rlf]|mcl ?\d?|c[mc] ?5)\b|^v$"),
    ("ppg", r"\b(ir|infra ?red)\b"),
    ("ppg", r"ppg|pleth|\bbvp\b|\bpuls[eo]?\b|\bgreen\b"),
    ("ppg", r"\bred\b|max ?3010"),
    ("cuff", r"cuff|manschette|^(pressure|druck)\b"),
]
_NOT_A_WAVEFORM = re.compile(
    r"\b(resp\w*|eeg|emg|eog|eda|gsr|acc\w*|gyro\w*|temp\w*|sp ?o ?2|sa ?o ?2|abp|art|pap|cvp|co ?2|bpm|rate"
    r"|rr|ibi|status|quality|ambient|marker|event|annotations?|label|peaks?|lo|off|battery)\b"
)
_MV_PER_UNIT = {"v": 1e3, "mv": 1.0, "uv": 1e-3, "μv": 1e-3, "nv": 1e-6}


@dataclass(frozen=True)
class Channel:
    """One signal or column, as the file names it."""

    number: int
    """Counted from 1."""
    name: str = ""
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.number} ({self.name})" if self.name else str(self.number)

    @property
    def mv_per_unit(self) -> float | None:
        return _MV_PER_UNIT.get(self.unit.strip().casefold())


Choice = tuple[SignalKind, Channel]


def words(name: str) -> str:
    """`irValue_2` as `ir value 2`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Za-z])(?=\d)|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def named_kind(name: str) -> tuple[int, SignalKind] | None:
    """The kind that a name stands for, after its rank: the lower, the better the signal."""
    if is_other_measure(name):
        return None
    text = words(name)
    return next(
        ((rank, kind) for rank, (kind, pattern) in enumerate(_NAMES) if re.search(pattern, text)), None
    )


def is_other_measure(name: str) -> bool:
    return bool(_NOT_A_WAVEFORM.search(words(name)))


def listing(channels: Sequence[Channel]) -> str:
    return ", ".join(map(str, channels[:24])) + (", ..." if len(channels) > 24 else "")


def find(channels: Sequence[Channel], wanted: str) -> Channel:
    """The channel that `--channel` names."""
    for matches in (
        lambda channel: str(channel.number) == wanted.strip(),
        lambda channel: channel.name.casefold() == wanted.strip().casefold(),
        lambda channel: f" {words(wanted)} " in f" {words(channel.name)} " and words(wanted),
    ):
        if found := list(filter(matches, channels)):
            return found[0]
    raise InputError(f"it has no signal {wanted!r}. Give --channel one of: {listing(channels)}.")


def choose(
    channels: Sequence[Channel], request: Request, recognise: Callable[[Channel], SignalKind | None]
) -> list[Choice]:
    """The best ECG and the best pulse signal, or what was asked for. `recognise` judges unnamed ones."""
    if not channels:
        raise InputError("it holds no signal.")
    if request.channel is not None:
        channels = [find(channels, request.channel)]
    if request.kind and len(channels) == 1:
        return [(request.kind, channels[0])]

    ranked = sorted(
        (named, channel.number, channel) for channel in channels if (named := named_kind(channel.name))
    )
    best: dict[SignalKind, Channel] = {}
    for (_, kind), _, channel in ranked:
        if request.kind in (None, kind):
            best.setdefault(kind, channel)
    if best:
        return [(kind, channel) for kind, channel in best.items() if kind != "cuff" or len(best) == 1]

    unnamed = [
        channel for channel in channels if not named_kind(channel.name) and not is_other_measure(channel.name)
    ]
    if request.kind and len(unnamed) == 1:
        return [(request.kind, unnamed[0])]
    seen = [(kind, channel) for channel in unnamed if (kind := recognise(channel))]
    seen = [choice for choice in seen if request.kind in (None, choice[0])]
    if seen:
        return [min(seen, key=lambda choice: choice[0] != "ecg")]
    flags = ["--channel NAME or NUMBER"] * (len(channels) > 1) + ["--kind ecg, ppg or cuff"] * (
        not request.kind
    )
    raise InputError(
        f"neither names nor content show which signal it holds. Give {' and '.join(flags)}. "
        f"Its signals: {listing(channels)}."
    )


def describe(choice: Choice) -> str:
    kind, channel = choice
    return f"Read signal {channel} as {({'ecg': 'ECG', 'ppg': 'pulse', 'cuff': 'cuff pressure'})[kind]}."
