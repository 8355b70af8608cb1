"""What the name of a column, or the label of a value, says that it holds."""

import re

from pulsegate.sensors.chunks import SignalKind

_MENTIONS: dict[SignalKind, str] = {
    "ecg": r"ecg|ekg|экг|心電|心电|심전도|ad ?8232|ele[ck]tro[ck]ardio|\blead i+\b",
    "ppg": r"ppg|pleth|\bbvp\b|pulse ?sensor|max ?3010",
    "cuff": r"cuff|manschette",
}
# The first pattern that matches names the kind; within a kind, an earlier one is the better signal.
_NAMES: list[tuple[SignalKind, str]] = [
    ("ecg", r"\b(ml|lead|d)?ii\b|\b(lead|ml) 2\b"),
    ("ecg", _MENTIONS["ecg"]),
    ("ecg", r"\b(ml|lead|d)?(i|iii)\b(?! \d)|\blead\b"),
    ("ecg", r"\b(m?v ?[1-6]|av[rlf]|mcl ?\d?|c[mc] ?5)\b"),
    ("ppg", r"\b(ir|infra ?red)\b"),
    ("ppg", r"ppg|pleth|\bbvp\b|\bpuls[eo]?\b|\bgreen\b"),
    ("ppg", r"\bred\b|max ?3010"),
    ("cuff", _MENTIONS["cuff"] + r"|^(pressure|druck)\b"),
]
_NOT_A_WAVEFORM = re.compile(
    r"\b(resp\w*|eeg|emg|eog|eda|gsr|acc\w*|gyro\w*|temp|temperature|sp ?o ?2|sa ?o ?2|abp|art|pap|cvp|co ?2"
    r"|bpm|rate|rr|ibi|status|quality|ambient|marker|event|annotations?|label|peaks?|lo|off|battery)\b"
)
LEADS_OFF_NAME = re.compile(r"^lo( ?(plus|minus|[pnm12]))?$|leads? ?off")


def words(name: str) -> str:
    """`irValue_2` as `ir value 2`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Za-z])(?=\d)|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def named_kind(name: str) -> tuple[int, SignalKind] | None:
    """The kind that a name stands for, after its rank: the lower, the better the signal."""
    if is_no_waveform(name):
        return None
    text = words(name)
    return next(
        ((rank, kind) for rank, (kind, pattern) in enumerate(_NAMES) if re.search(pattern, text)), None
    )


def kind_mentioned(text: str) -> SignalKind | None:
    """The kind that a title or a file's name speaks of, if it speaks of one only."""
    text = words(text)
    kinds = [kind for kind, pattern in _MENTIONS.items() if re.search(pattern, text)]
    return kinds[0] if len(kinds) == 1 else None


def is_no_waveform(name: str) -> bool:
    return bool(_NOT_A_WAVEFORM.search(words(name)))
