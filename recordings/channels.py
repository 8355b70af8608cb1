"""Choosing among a file's signals by their names and units."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pulsegate.common.errors import InputError
from pulsegate.recordings.recording import RecordingKind, Request
from pulsegate.sensors.chunks import SignalKind
from pulsegate.sensors.text.names import is_no_waveform, named_kind, words

KIND_NAMES: dict[RecordingKind, str] = {
    "ecg": "ECG",
    "ppg": "pulse",
    "cuff": "cuff pressure",
    "intervals": "beat intervals",
    "pressures": "blood pressure readings",
}
INTERVAL_NAME = re.compile(
    r"\b(r ?r ?i?s?|ibis?|nn|nni|pp ?i|ppinterval|rrintervals?|(inter ?)?beat intervals?)\b"
)
TEST_WAVE = re.compile(r"\b(ramp|sine?|sinusoid|square|saw ?(tooth)?|triangle|chirp|test signal)\b")
_MV_PER_UNIT = {"v": 1e3, "mv": 1.0, "uv": 1e-3, "μv": 1e-3, "\ufffdv": 1e-3, "nv": 1e-6}
_MAYBE_PERSONAL = re.compile(r"[A-Z][^\W\dA-Z_]+[ ,_]+[A-Z][^\W\dA-Z_]+|\b(19|20)\d\d\b")
_PLAIN_NAME = re.compile(
    r"(?:(?:ecg|ekg|ppg|pleth|bvp|pulse|lead|ml|(?:ml)?i{1,3}|av[rlf]|mcl|ir|red|green|cuff|pressure|mm ?hg"
    r"|[muμ]? ?v|a|ch|adc|raw|value|signal|voltage|amplitude|\d{1,2})(?: |$)){1,5}"
)


@dataclass(frozen=True)
class Channel:
    """One signal or column, as the file names it."""

    number: int
    """Counted from 1."""
    name: str = ""
    unit: str = ""

    def __str__(self) -> str:
        is_shown = self.name and self.name.isprintable() and not _MAYBE_PERSONAL.search(self.name)
        return f"{self.number} ({self.name})" if is_shown else str(self.number)

    @property
    def index(self) -> int:
        return self.number - 1

    @property
    def mv_per_unit(self) -> float | None:
        return _MV_PER_UNIT.get(self.unit.strip().casefold())


Choice = tuple[SignalKind, Channel]


def meaning_of(name: str) -> str:
    """What a name says of its signal, in a word that gives nothing else away; empty if it says nothing."""
    named = named_kind(name)
    return named[1] if named else "ibi" if INTERVAL_NAME.search(words(name)) else ""


def listing(channels: Sequence[Channel]) -> str:
    return ", ".join(map(str, channels[:24])) + (", ..." if len(channels) > 24 else "")


def find(channels: Sequence[Channel], wanted: str) -> Channel:
    """The channel that the user names."""
    for matches in (
        lambda channel: str(channel.number) == wanted.strip(),
        lambda channel: channel.name.casefold() == wanted.strip().casefold(),
        lambda channel: f" {words(wanted)} " in f" {words(channel.name)} " and words(wanted),
    ):
        if found := list(filter(matches, channels)):
            return found[0]
    raise InputError(f"it has no signal {wanted!r}. Give `channel=` one of: {listing(channels)}.")


def choose(
    channels: Sequence[Channel],
    request: Request,
    recognise: Callable[[Channel], SignalKind | None],
    hint: SignalKind | None = None,
) -> list[Choice]:
    """The best ECG and the best pulse signal, or what was asked for.

    Where names don't tell, `recognise` judges the content; `hint` is what the file as a whole claims to be.
    """
    if not channels:
        raise InputError("it holds no signal.")
    if request.channel is not None:
        channels = [find(channels, request.channel)]
    if request.kind and len(channels) == 1:
        return [(request.kind, channels[0])]
    choices = _by_name(channels, request.kind)
    if choices and (request.kind or choices[0][0] == "ecg"):
        return choices

    # A lone column is judged whatever its name: sketches often call the raw wave "heart rate".
    unnamed = [
        c for c in channels if not named_kind(c.name) and (len(channels) == 1 or not is_no_waveform(c.name))
    ]
    unnamed = [channel for channel in unnamed if not TEST_WAVE.search(words(channel.name))]
    if request.kind and len(unnamed) == 1:
        return [(request.kind, unnamed[0])]
    seen = [(kind, channel) for channel in unnamed if (kind := recognise(channel))]
    if choices:
        # An ECG under an odd name must not lose to a well-named pulse.
        return [choice for choice in seen if choice[0] == "ecg"][:1] + choices
    expected = request.kind or hint
    if agreeing := [choice for choice in seen if expected in (None, choice[0])]:
        best = min(agreeing, key=lambda choice: choice[0] != "ecg")
        # Shape alone never shows a pulse: slow VT looks the same, and as a pulse it would raise no alarm.
        if expected or best[0] == "ecg":
            return [best]
    if expected and len(unnamed) == 1 and not seen:
        return [(expected, unnamed[0])]
    flags = ["`channel=` NAME or NUMBER"] * (len(channels) > 1) + ["`kind=` ecg, ppg or cuff"] * (
        not request.kind
    )
    cause = "neither names nor content show which signal to read"
    if agreeing:
        cause, flags = "a smooth wave may be a pulse or a ventricular rhythm's ECG", ["`kind=` ppg or ecg"]
    raise InputError(f"{cause}. Give {' and '.join(flags)}. Its signals: {listing(channels)}.")


def _by_name(channels: Sequence[Channel], wanted: SignalKind | None) -> list[Choice]:
    ranked = sorted((named, index) for index, c in enumerate(channels) if (named := named_kind(c.name)))
    best: dict[SignalKind, Channel] = {}
    for (_, kind), index in ranked:
        if wanted in (None, kind):
            best.setdefault(kind, channels[index])
    return list(best.items())


def describe(choice: Choice) -> str:
    """Says what was picked, with its name only if that is plainly a signal's: a title may be a person's."""
    kind, channel = choice
    name = (
        f" ({channel.name})"
        if channel.name.isprintable() and _PLAIN_NAME.fullmatch(words(channel.name))
        else ""
    )
    return f"Read signal {channel.number}{name} as {KIND_NAMES[kind]}."
