from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pulsegate.common.errors import InputError
from pulsegate.gateway.config import Config
from pulsegate.gateway.part import Part, bodies_of
from pulsegate.gateway.protocol.messages import Risk
from pulsegate.gateway.risk import Profile
from pulsegate.gateway.risk.exercise import ExerciseTest
from pulsegate.gateway.risk.exercise_part import ExercisePart
from pulsegate.gateway.risk.exercise_store import ExerciseStore
from pulsegate.gateway.service import open_gateway
from pulsegate.gateway.timeline import LiveTimeline
from pulsegate.sensors.chunks import Waveform
from pulsegate.simulators.ad8232 import through_ad8232
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.scenarios import Phase, Scenario

SECONDS, RATE_HZ = 160, 250


def workout(peak_bpm=135, st_mv=0.0, mv_per_unit=1.0):
    """One chunk a second, and the beats. The ST level shifts by `st_mv` from 90 s on."""
    scenario = Scenario((Phase(), Phase(start_s=50, rate_bpm=peak_bpm, ramp_s=60)))
    rest, strain = (VirtualPatient(scenario, 3, st_mv=level).take(SECONDS) for level in (0, st_mv))
    seen = through_ad8232(
        np.concatenate([rest.ecg_mv[: 90 * RATE_HZ], strain.ecg_mv[90 * RATE_HZ :]]), RATE_HZ
    )
    rows = enumerate(seen.reshape(SECONDS, RATE_HZ))
    return [
        Waveform("ecg", second, RATE_HZ, row, None, mv_per_unit) for second, row in rows
    ], rest.beat_times_s


def result_of(chunks, beat_times_s):
    test = ExerciseTest(0)
    for time_s in beat_times_s:
        test.add_beat(time_s, "N")
    for chunk in chunks:
        test.add_ecg(chunk)
    return test.result()


def test_a_healthy_workout_shows_its_peak_and_no_depression():
    result = result_of(*workout())
    assert result.max_heart_rate_bpm == pytest.approx(135, abs=3)
    assert (result.st_depression_mv, result.problem) == (pytest.approx(0, abs=0.03), None)


def test_st_depression_is_measured_against_rest():
    assert result_of(*workout(st_mv=-0.3)).st_depression_mv > 0.1


def test_a_resting_rate_is_never_passed_as_a_maximum():
    result = result_of(*workout(peak_bpm=85))
    assert (result.max_heart_rate_bpm, result.st_depression_mv) == (None, None)
    assert "rose by less" in result.describe()


def test_a_front_end_of_unknown_scale_gives_no_st():
    result = result_of(*workout(mv_per_unit=None))
    assert result.max_heart_rate_bpm > 130
    assert (result.st_depression_mv, result.st_slope) == (None, None)


class LatestBackground(Part):
    def on_events(self, events):
        for body in bodies_of(events):
            if isinstance(body, Risk):
                self.background = body.background


def run_daemon(state_dir, chunks):
    config, latest = (
        Config(device="bed-1", state_dir=state_dir, profile=Profile(age_years=50, sex="male")),
        LatestBackground(),
    )
    with open_gateway(
        config, frozenset({"ecg"}), "simulated", LiveTimeline(), [ExercisePart(state_dir), latest]
    ) as gateway:
        gateway.daemon.run(chunks)
    return latest.background


def marked(store, chunks):
    for chunk in chunks:
        if chunk.start_s == 2:
            store.wanted.touch()
        if chunk.start_s == SECONDS - 15:
            store.wanted.unlink()
        yield chunk


def test_only_a_marked_test_counts_and_it_outlasts_restarts_and_failed_tests(tmp_path):
    store, (chunks, _) = ExerciseStore(tmp_path), workout()
    assert "max_heart_rate_bpm" in run_daemon(tmp_path, chunks).missing
    tested = run_daemon(tmp_path, marked(store, chunks))
    assert not {"max_heart_rate_bpm", "st_depression_mv", "st_slope"} & set(tested.missing)
    assert run_daemon(tmp_path, marked(store, workout(peak_bpm=75)[0])) == tested
    assert "Highest heart rate: 13" in store.read().describe()
    assert "no result" in store.read().describe()


def test_starting_and_stopping_wait_for_the_daemon(tmp_path):
    store, (chunks, _) = ExerciseStore(tmp_path), workout()

    def mark():
        store.ask(to_run=True, within_s=60)
        store.ask(to_run=False, within_s=60)

    def until_marked():
        with ThreadPoolExecutor(1) as user:
            marking, second = user.submit(mark), 0
            while not marking.done():
                yield Waveform("ecg", second, RATE_HZ, chunks[second % 40].samples)
                second += 1
            marking.result()

    run_daemon(tmp_path, until_marked())
    assert "no result" in store.read().problem


def test_without_a_daemon_the_mark_is_refused_and_removed(tmp_path):
    store = ExerciseStore(tmp_path)
    with pytest.raises(InputError, match="does not answer"):
        store.ask(to_run=True, within_s=0)
    assert not store.wanted.exists()


def test_a_damaged_result_counts_as_none(tmp_path):
    (tmp_path / "exercise.json").write_text("{")
    assert ExerciseStore(tmp_path).read().max_heart_rate_bpm is None
