"""The recorder in a whole daemon, on emulated chips."""

import math
from contextlib import closing

from pulsegate import analyze
from pulsegate.gateway.config import Config
from pulsegate.gateway.monitor import Beat
from pulsegate.gateway.part import Part
from pulsegate.gateway.recorder import Recorder, RecordingConfig
from pulsegate.gateway.service import open_gateway
from pulsegate.gateway.timeline import LiveTimeline
from pulsegate.recordings import open_recording
from pulsegate.simulators.rig import open_simulated


class BeatLog(Part):
    def __init__(self):
        self.times_s = []

    def on_events(self, events):
        self.times_s += [round(event.time_s, 3) for event in events if isinstance(event.body, Beat)]


def run_daemon(state_dir, config):
    recorder, beats = Recorder(config, state_dir), BeatLog()
    with (
        closing(open_simulated("asystole", speed=math.inf, seconds=33)) as source,
        open_gateway(
            Config(device="bed-1", state_dir=state_dir),
            source.signals,
            "live",
            LiveTimeline(),
            [recorder, beats],
        ) as gateway,
    ):
        gateway.daemon.run(source)
    return beats.times_s, recorder.report(gateway.daemon.status())


def test_analysing_the_recording_repeats_what_the_daemon_found(tmp_path):
    beat_times_s, status = run_daemon(tmp_path, RecordingConfig(keep_free_megabytes=0))
    (path,) = (tmp_path / "recordings").iterdir()
    analysis = analyze(path)
    assert list(analysis.beats.time_s) == beat_times_s
    assert "asystole" in set(analysis.episodes.kind)
    with open_recording(path) as recording:
        assert "alarm asystole raised" in [mark.text for mark in recording.marks]
        assert recording.duration_s > 32.5
    assert "recording" not in status.problems


def test_a_folder_that_cannot_be_written_is_reported_once_and_stops_nothing(tmp_path, caplog):
    (tmp_path / "taken").write_text("")
    beat_times_s, status = run_daemon(tmp_path, RecordingConfig(folder=tmp_path / "taken"))
    assert len(beat_times_s) > 10
    assert "not being recorded" in status.problems["recording"]
    assert caplog.text.count("not being recorded") == 1
