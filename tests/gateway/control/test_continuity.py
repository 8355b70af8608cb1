"""A change in the middle of monitoring costs no beat and no alarm, and never passes through low."""

import math
from contextlib import closing
from functools import cache

import pytest

from pulsegate.gateway.config import load_config
from pulsegate.gateway.monitor import Beat, load_models
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.messages import Alarm, Risk
from pulsegate.gateway.service import open_gateway
from pulsegate.gateway.timeline import LiveTimeline
from pulsegate.sensors.config import Ad8232Config, SensorsConfig
from pulsegate.simulators.rig import open_simulated


@cache
def chunks_of(scenario):
    config = SensorsConfig(ecg=Ad8232Config())
    with closing(open_simulated(scenario, speed=math.inf, seconds=110, config=config)) as source:
        return list(source)


class Run(Part):
    """Plays a scenario through the daemon, and calls `change` once at `at_s`."""

    def __init__(self, folder, scenario, at_s=math.inf, change=None):
        folder.mkdir()
        self.events, self._at_s, self._change = [], at_s, change
        self.config_file = folder / "gateway.toml"
        self.config_file.write_text('device = "bed-1"\nstate_dir = "state"\n')
        config, ecg = load_config(self.config_file), frozenset({"ecg"})
        with open_gateway(config, ecg, "simulated", LiveTimeline(), [self], self.config_file) as self.gateway:
            self.gateway.daemon.run(chunks_of(scenario))

    def on_events(self, events):
        self.events += events

    def on_chunk(self, chunk):
        if self.gateway.daemon.signal_s >= self._at_s:
            self._at_s = math.inf
            self._change(self)

    def of(self, kind, after_s=0):
        return [event for event in self.events if isinstance(event.body, kind) and event.time_s > after_s]


def reload(run):
    run.config_file.write_text(run.config_file.read_text() + "[limits]\nspo2_low_percent = 95\n")
    run.gateway.control.request_reload()


def swap_models(run):
    run.gateway.daemon.monitor.use_models(load_models())


@pytest.mark.parametrize("scenario", ["af", "asystole"])
def test_a_reload_changes_no_beat_alarm_or_level(tmp_path, scenario):
    plain, reloaded = Run(tmp_path / "a", scenario), Run(tmp_path / "b", scenario, 90, reload)
    assert reloaded.gateway.control.settings.limits.spo2_low_percent == 95
    assert reloaded.of(Beat) == plain.of(Beat)
    assert [e.time_s for e in reloaded.of(Alarm)] == [e.time_s for e in plain.of(Alarm)] != []
    assert {e.body.level for e in reloaded.of(Risk, 85)} == {e.body.level for e in plain.of(Risk, 85)}


@pytest.mark.parametrize("scenario", ["af", "asystole"])
def test_new_models_never_turn_an_alarm_into_low(tmp_path, scenario):
    swapped = Run(tmp_path / "a", scenario, 90, swap_models)
    assert 0 not in {event.body.level for event in swapped.of(Risk, 85)}


def test_an_asystole_that_begins_as_the_models_change_is_raised(tmp_path):
    last_beat_s = Run(tmp_path / "a", "asystole").of(Beat)[-1].time_s
    swapped = Run(tmp_path / "b", "asystole", last_beat_s + 1, swap_models)
    assert "asystole" in {event.body.kind for event in swapped.of(Alarm)}
