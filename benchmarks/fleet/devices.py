"""Many devices on one connection. Each keeps a journal, and answers requests to send again."""

import threading
import time
from collections import deque
from collections.abc import Callable
from random import Random

import msgspec

from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.commands import ControlStatus, Resend
from pulsegate.gateway.protocol.connection import Connection, Listener, Received
from pulsegate.gateway.protocol.messages import (
    RISK_INTERVAL_S,
    Background,
    HeartLog,
    Level,
    ModelOutput,
    Risk,
    Vitals,
)
from pulsegate.gateway.protocol.topics import COMMAND, topic_for
from pulsegate.gateway.risk.limits import Limits
from pulsegate.gateway.risk.profile import Profile
from tests.support.speaker import Said, Speaker

STATUS_EVERY_ROUNDS = 3
ALARMS_PER_S = 5
ALARM_LASTS_S = 3
IN_FLIGHT = 2000
"""Real devices each have a window of their own, so one of 20 for all would slow the fleet down."""

_CONTROL = ControlStatus(
    challenge="c" * 22, limits=msgspec.to_builtins(Limits()), profile=msgspec.to_builtins(Profile())
)
_MEASURED = (
    "sdnn_ms",
    "rmssd_ms",
    "pnn50_percent",
    "breathing_rate_per_min",
    "pulse_rate_bpm",
    "pulse_arrival_ms",
)


def name_of(number: int) -> str:
    return f"home-{number:05}"


def routine(random: Random) -> tuple[Risk, Vitals]:
    """As long as a gateway's own, and with numbers that differ each time."""

    def output(*names: str) -> dict[str, float]:
        return {name: round(random.random(), 3) for name in names}

    risk = Risk(
        level=Level.LOW,
        label="low",
        reasons=[],
        models=[
            ModelOutput("mfo-tcnn", "1", output("af", "vt_vf", "usable")),
            ModelOutput("eho-rbm", "1", output("low", "average", "high")),
        ],
        background=Background(
            disease_probability=0.31,
            model="1",
            framingham_10y_percent=None,
            missing=["hdl_cholesterol_mg_dl"],
        ),
    )
    values = {name: round(random.uniform(10, 99), 1) for name in ("heart_rate_bpm", *_MEASURED)}
    values |= output("ecg_quality", "pulse_quality")
    log = HeartLog(
        signal="ecg",
        start_offset_s=-12,
        end_offset_s=-2,
        beat_offsets_s=[round(-11.6 + (beat + random.uniform(0, 0.05)) / 1.2, 3) for beat in range(12)],
        beat_labels="N" * 12,
        episodes=[],
    )
    return risk, msgspec.structs.replace(msgspec.convert(values, Vitals), log=log)


class Fleet(Listener):
    def __init__(self, broker: BrokerConfig, size: int) -> None:
        self.journals: dict[str, list[Said]] = {name_of(number): [] for number in range(size)}
        self.alarms_sent_s: dict[str, float] = {}
        self.resent = 0
        self.raises_alarms, self.is_measuring = threading.Event(), threading.Event()
        self.is_measuring.set()
        self._speakers = [Speaker(name, time.time, stream="benchmark") for name in self.journals]
        for speaker in self._speakers:
            speaker.began_s = time.time()
        self._random = Random(1)
        self._unsent: deque[Said] = deque()
        self._to_clear: deque[tuple[float, Speaker]] = deque()
        self._in_flight = self._turns = 0
        self._began_s = self._next_alarm_s = time.monotonic()
        self.connection = Connection(broker, "fleet", self, subscriptions=[topic_for("+", COMMAND)])
        self.connection.max_in_flight = 0  # With a limit, paho goes through all of them for each.

    @property
    def journalled(self) -> int:
        return sum(map(len, self.journals.values()))

    def on_message(self, message: Received) -> None:
        request = msgspec.json.decode(message.payload, type=Resend)
        wanted = self.journals[message.topic.split("/")[2]][request.first_seq - 1 : request.last_seq]
        self._unsent += wanted
        self.resent += len(wanted)

    def on_confirm(self, message_id: int, refusal: str | None) -> None:
        self._in_flight -= 1

    def on_turn(self) -> float:
        now_s, size = time.monotonic(), len(self._speakers)
        while self._turns < (now_s - self._began_s) * size / RISK_INTERVAL_S:
            round_number, number = divmod(self._turns, size)
            speaker = self._speakers[number]
            if self.is_measuring.is_set():
                self._journal(speaker, self._unsent.append, *map(speaker.say, routine(self._random)))
            if (round_number + number) % STATUS_EVERY_ROUNDS == 0:
                self._unsent.append(speaker.status(control=_CONTROL))
            self._turns += 1
        if self.raises_alarms.is_set() and now_s >= self._next_alarm_s and len(self.alarms_sent_s) < size:
            speaker = self._speakers[-1 - len(self.alarms_sent_s)]
            self.alarms_sent_s[speaker.name] = time.time()
            self._journal(speaker, self._unsent.appendleft, speaker.alarm())
            self._to_clear.append((now_s + ALARM_LASTS_S, speaker))
            self._next_alarm_s = now_s + self._random.expovariate(ALARMS_PER_S)
        while self._to_clear and self._to_clear[0][0] < now_s:
            _, speaker = self._to_clear.popleft()
            self._journal(speaker, self._unsent.append, speaker.alarm("cleared"), speaker.risk(0))
        while self._unsent and self._in_flight < IN_FLIGHT:
            self.connection.publish(*self._unsent.popleft())
            self._in_flight += 1
        return 0.005

    def _journal(self, speaker: Speaker, send: Callable[[Said], None], *messages: Said) -> None:
        self.journals[speaker.name] += messages
        for said in messages:
            send(said)
