"""Makes the payloads that a gateway sends, for tests that need to choose their order and their times."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from pulsegate.gateway.protocol import wire
from pulsegate.gateway.protocol.lora_frame import StatusFrame, make_report
from pulsegate.gateway.protocol.messages import (
    LABELS,
    RISK_VALID_S,
    Alarm,
    AlarmState,
    Body,
    Envelope,
    HeartLog,
    Level,
    LoggedEpisode,
    Origin,
    Risk,
    Vitals,
)
from pulsegate.gateway.protocol.status import Dropped, Status
from pulsegate.gateway.protocol.topics import topic_for
from pulsegate.hub.store.database import Clock


class Said(NamedTuple):
    topic: str
    payload: bytes


class Speaker:
    def __init__(
        self, name: str, clock: Clock, stream: str = "first", source: Origin = "live", synced: bool = True
    ) -> None:
        self.name, self.clock, self.stream, self.source, self.synced = name, clock, stream, source, synced
        self.seq = 0
        self.began_s: float | None = None
        """Set it for the `elapsed_s` that release 0.1.0 did not send."""

    def say(self, body: Body, ago_s: float = 0) -> Said:
        self.seq += 1
        envelope = Envelope(
            device=self.name,
            stream=self.stream,
            seq=self.seq,
            time=self._time(ago_s),
            time_synced=self.synced,
            source=self.source,
            valid_until=self._time(ago_s - RISK_VALID_S) if isinstance(body, Risk) else None,
            elapsed_s=self._elapsed_s(ago_s),
        )
        return Said(topic_for(self.name, body.topic), wire.encode(envelope, body))

    def risk(self, level: Level | None, *reasons: str, ago_s: float = 0) -> Said:
        return self.say(Risk(level=level, label=LABELS[level], reasons=list(reasons)), ago_s)

    def vitals(self, ago_s: float = 0, **values: Any) -> Said:
        return self.say(Vitals(**values), ago_s)

    def tell(self, watch: Any, ago_s: float) -> list[Said]:
        """All that a Monitor has said of a signal that began so long ago."""
        return [self.say(body, ago_s - time_s) for time_s, body in watch.of(Body)]

    def logs(self, ago_s: float, seconds: int, *episodes: tuple[str, float, float]) -> list[Said]:
        """Of a heart at 60 a minute. Each episode has its start and end in seconds from the beginning."""
        said = []
        for now_s in range(10, seconds + 1, 10):
            log = HeartLog(
                signal="ecg",
                start_offset_s=-10,
                end_offset_s=0,
                beat_offsets_s=[second - 9.5 for second in range(10)],
                beat_labels="N" * 10,
                episodes=[
                    LoggedEpisode(kind, start_s - now_s, min(end_s - now_s, 0))
                    for kind, start_s, end_s in episodes
                    if start_s < now_s < end_s + 10
                ],
            )
            said += [
                self.risk(0, ago_s=ago_s - now_s),
                self.vitals(ago_s - now_s, heart_rate_bpm=60, log=log),
            ]
        return said

    def alarm(
        self,
        state: AlarmState = "raised",
        kind: str = "vt_vf",
        level: Level | None = 2,
        id: str = "a1",
        ago_s: float = 0,
    ) -> Said:
        return self.say(
            Alarm(id=id, kind=kind, state=state, level=level, reason=kind, onset_offset_s=-3), ago_s
        )

    def status(self, state: Any = "online", **values: Any) -> Said:
        if state == "online":
            values = {"time": self._time(0), "last_seq": self.seq, "elapsed_s": self._elapsed_s(0)} | values
        return self._plain(
            Status(device=self.name, state=state, stream=self.stream, source=self.source, **values)
        )

    def dropped(self, first_seq: int, last_seq: int) -> Said:
        return self._plain(
            Dropped(device=self.name, stream=self.stream, first_seq=first_seq, last_seq=last_seq)
        )

    def lora(self, level: Level | None, **values: Any) -> Said:
        report = make_report(self.name, StatusFrame(level=level, source=self.source, **values), self._time(0))
        return Said(topic_for(self.name, report.topic), msgspec.json.encode(report))

    def _plain(self, message: Status | Dropped) -> Said:
        return Said(topic_for(self.name, message.topic), msgspec.json.encode(message))

    def _elapsed_s(self, ago_s: float) -> float | None:
        return None if self.began_s is None else round(self.clock() - ago_s - self.began_s, 2)

    def _time(self, ago_s: float) -> datetime:
        return datetime.fromtimestamp(self.clock() - ago_s, UTC)
