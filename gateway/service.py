"""Builds a daemon from a config."""

import logging
import secrets
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pulsegate.common.errors import InputError
from pulsegate.common.signals import STOP_SIGNALS, handling
from pulsegate.common.systemd import Notifier
from pulsegate.gateway.config import Config, load_config
from pulsegate.gateway.control.control import Control
from pulsegate.gateway.daemon import Daemon
from pulsegate.gateway.excerpts import Excerpts
from pulsegate.gateway.handover import follow_enrolment
from pulsegate.gateway.indicator import Indicator
from pulsegate.gateway.journal import Journal
from pulsegate.gateway.memory_keeper import MemoryKeeper
from pulsegate.gateway.monitor import Models, Monitor, MonitorSettings, Past
from pulsegate.gateway.mqtt.link import MqttLink
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.messages import Origin
from pulsegate.gateway.recorder import Recorder
from pulsegate.gateway.risk.exercise_part import ExercisePart
from pulsegate.gateway.risk.rules import load_rules
from pulsegate.gateway.service_parts import Controlled, Indicated, SensorLog, Supervised
from pulsegate.gateway.timeline import LiveTimeline, Timeline
from pulsegate.gateway.typed_symptoms import TypedSymptoms
from pulsegate.sensors.chunks import SignalKind
from pulsegate.sensors.config import SensorsConfig
from pulsegate.sensors.linux import LinuxBoard
from pulsegate.sensors.sampler import LiveSource, open_source

log = logging.getLogger(__name__)


class Gateway(NamedTuple):
    daemon: Daemon
    control: Control
    mqtt: MqttLink | None


def monitor_settings(config: Config) -> MonitorSettings:
    return MonitorSettings(limits=config.limits, profile=config.profile, rules=load_rules(config.rules_file))


def resume_monitor(
    past: Past, signals: frozenset[SignalKind], models: Models, settings: MonitorSettings
) -> Monitor:
    """A Monitor that carries on where the last one stopped, and whose own alarm ids are new."""
    return Monitor(signals, models, settings, alarm_prefix=f"{secrets.token_hex(4)}-", past=past)


def _lora_links(config: Config, mqtt: MqttLink | None) -> list[Part]:
    """They go after the MQTT link among the parts, because they write to the card on an alarm."""
    if config.lora is None:
        return []
    from pulsegate.gateway.lora.link import LoraLink  # With its radios, it takes memory that most can spare.
    from pulsegate.gateway.lora.planner import Mqtt

    other_link = Mqtt(mqtt.is_up, mqtt.has_delivered_alarms) if mqtt else Mqtt()
    return [LoraLink(config.lora, config.state_dir, LinuxBoard(config.sensors.gpio), other_link)]


@contextmanager
def open_gateway(
    config: Config,
    signals: frozenset[SignalKind],
    origin: Origin,
    timeline: Timeline,
    more_parts: Sequence[Part] = (),
    config_file: Path | None = None,
    indicator: Indicator | None = None,
) -> Iterator[Gateway]:
    """Everything but the source. A reload reads `config_file` again."""

    def read_settings() -> MonitorSettings:
        return monitor_settings(load_config(config_file) if config_file else config)

    with Journal(config.state_dir, config.device, origin, config.journal) as journal:
        mqtt = MqttLink(config.mqtt, journal) if config.mqtt else None
        control = Control(config.control, config.device, config.state_dir, read_settings, config.models_dir)
        with closing(control):
            keeper = MemoryKeeper(config.state_dir, journal, timeline)
            monitor = resume_monitor(keeper.read(), signals, control.models, control.settings)
            links = [*([mqtt] if mqtt else []), *_lora_links(config, mqtt)]
            excerpts = Excerpts(config.recording.folder_in(config.state_dir) if config.recording else None)
            parts = [*links, keeper, excerpts, Controlled(control, mqtt, excerpts), SensorLog()]
            if origin == "live":
                parts.append(TypedSymptoms(config.state_dir, excerpts))
            if indicator:
                indicator.on_symptom = partial(excerpts.mark_symptom, "button")
                parts.append(Indicated(indicator))
            parts += more_parts
            yield Gateway(Daemon(monitor, journal, timeline, parts), control, mqtt)


def run_service(
    config_file: Path, open_sensors: Callable[[SensorsConfig, Path], LiveSource] = open_source
) -> None:
    """Monitor real sensors until SIGTERM or Ctrl-C. SIGHUP reloads limits, profile and rules."""
    config = load_config(config_file)
    if not (config.mqtt or config.lora or config.indicator.pins):
        raise InputError(f"{config_file} names no way to pass on an alarm. Add [mqtt], [lora] or [indicator]")
    follow_enrolment(config, config_file)
    with ExitStack() as stack:
        # The sensors come first, so that they are already being read while the models load.
        source = stack.enter_context(closing(open_sensors(config.sensors, config.state_dir)))
        parts: list[Part] = [ExercisePart(config.state_dir)]
        if config.recording:
            parts.append(Recorder(config.recording, config.state_dir))
        indicator = None
        if config.indicator.pins:
            indicator = Indicator(config.indicator, LinuxBoard(config.sensors.gpio).gpio())
            stack.callback(indicator.close)
        parts.append(Supervised(Notifier(), expects_waveforms=bool(config.sensors.wired_signals - {"cuff"})))
        timeline = LiveTimeline(sampled_s=source.clock.now_s)
        daemon, control, _ = stack.enter_context(
            open_gateway(config, source.signals, "live", timeline, parts, config_file, indicator)
        )
        with handling(STOP_SIGNALS, daemon.stop), handling([signal.SIGHUP], control.request_reload):
            log.info("Monitoring as %s, with state in %s", config.device, config.state_dir)
            daemon.run(source)
        if not daemon.is_stopping:
            raise SystemExit("pulsegate: the sensors can no longer be read")
