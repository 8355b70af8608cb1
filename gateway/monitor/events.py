"""What the Monitor returns."""

from typing import NamedTuple

from pulsegate.gateway.protocol.messages import Body, Level
from pulsegate.models.ecg.window_model import Rhythm
from pulsegate.sensors.chunks import Pressure


class Beat(NamedTuple):
    label: str
    """N, S, V, or Q where the class cannot be told."""


class Episode(NamedTuple):
    """What the heart did. Given once, when it ends or when the signal does."""

    kind: str
    start_s: float
    end_s: float | None
    raised_s: float
    level: Level | None
    """The highest that it reached."""


class Event(NamedTuple):
    time_s: float
    """For a beat, when it happened; for the rest, when a live monitor would have known."""
    body: Body | Beat | Episode


class Summary(NamedTuple):
    heart_rate_bpm: float | None
    rhythm: Rhythm
    blood_pressure: Pressure | None
    cuff_refusal: str | None
    """Why the last inflation of the cuff gave no reading."""
