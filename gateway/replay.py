"""A recording through the Monitor, the journal and the broker."""

import logging
import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from pulsegate.common.errors import InputError
from pulsegate.common.signals import STOP_SIGNALS, handling
from pulsegate.gateway.config import Config
from pulsegate.gateway.daemon import Daemon
from pulsegate.gateway.journal import Journal
from pulsegate.gateway.monitor import Models, Past, load_models
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.mqtt.courier import Undelivered, wait_for_delivery
from pulsegate.gateway.mqtt.link import MqttLink
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.status import Status
from pulsegate.gateway.service import monitor_settings, resume_monitor
from pulsegate.gateway.timeline import ReplayTimeline
from pulsegate.recordings import Recording
from pulsegate.sensors.chunks import Chunk, Waveform

log = logging.getLogger(__name__)

BLOCK_WALL_S = 0.2
MAX_BLOCK_S = 120.0


class _Versions(Part):
    def __init__(self, models: Models) -> None:
        self._models = models

    def report(self, status: Status) -> Status:
        return replace(
            status,
            versions=status.versions | self._models.versions,
            problems=status.problems | self._models.problems,
        )


def replay(
    recording: Recording,
    config: Config,
    mqtt: MqttConfig,
    state_dir: Path,
    speed: float,
    start: datetime | None,
) -> int:
    """Returns the number of messages once all are delivered, however long the broker stays away."""
    models, settings = load_models(config.models_dir), monitor_settings(config)
    timeline = _timeline(recording.duration_s, speed, start)
    with Journal(state_dir, config.device, "replay", config.journal) as journal:
        link = MqttLink(mqtt, journal)
        monitor = resume_monitor(Past(journal.open_alarms), recording.signals, models, settings)
        daemon = Daemon(monitor, journal, timeline, [link, _Versions(models)])
        dropped_before = journal.dropped

        def deliver() -> None:
            if daemon.is_stopping:
                raise Undelivered("stopped before the end of the recording")
            wait_for_delivery(link, math.inf, lambda: daemon.is_stopping)

        log.info("Replaying %.0f s, with the journal in %s", recording.duration_s, state_dir)
        if recording.notes:
            log.info("%s", " ".join(recording.notes))
        with handling(STOP_SIGNALS, daemon.stop):
            daemon.run(_paced(recording, speed), before_closing=deliver)
        if dropped := journal.dropped - dropped_before:
            raise Undelivered(f"the journal was full or damaged, and {dropped} messages were lost")
        return link.sender.deliveries


def _timeline(duration_s: float, speed: float, start: datetime | None) -> ReplayTimeline:
    if start is None:  # The end of the recording falls on the moment that it is replayed, or before.
        return ReplayTimeline(datetime.now(UTC) - timedelta(seconds=duration_s * max(1 - 1 / speed, 0)))
    if not 1900 <= start.year <= 2200:
        raise InputError(f"`start=` is in the year {start.year}. Use one from 1900 to 2200")
    return ReplayTimeline(start.astimezone(UTC), is_synced=lambda: True)


def _paced(recording: Recording, speed: float) -> Iterator[Chunk]:
    began_s = time.monotonic()
    for chunk in recording.blocks(min(BLOCK_WALL_S * speed, MAX_BLOCK_S)):
        if isinstance(chunk, Waveform):
            time.sleep(max(began_s + chunk.end_s / speed - time.monotonic(), 0))
        yield chunk
