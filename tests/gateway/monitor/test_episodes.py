"""The path from findings to alarms, without any signal."""

import pytest

from pulsegate.gateway.monitor.alarms import Alarms
from pulsegate.gateway.monitor.episodes import Episodes
from pulsegate.gateway.monitor.feed import STEP_S
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.risk import Finding, Sight

FAST = ("tachycardia", Level.AVERAGE, 0)
LONG_FAST = ("tachycardia", Level.HIGH, 30)
VT = ("vt_vf", Level.HIGH, 0)


class Path:
    def __init__(self):
        self.now_s, self.sight, self.ended, self.said = 0.0, Sight.RULED_OUT, [], []
        self.episodes = Episodes(lambda reason: self.sight)
        self.alarms = Alarms("", lambda reason, level: self.sight, self.episodes.is_pending)

    def run(self, seconds, *conditions, sight=Sight.RULED_OUT):
        """Returns the open alarms."""
        self.sight = sight
        for _ in range(round(seconds / STEP_S)):
            self.now_s = now_s = self.now_s + STEP_S
            findings = [Finding(reason, level, now_s, now_s, hold_s) for reason, level, hold_s in conditions]
            self.ended += self.episodes.step(findings, now_s, now_s)
            self.said += self.alarms.step(self.episodes.held, now_s)
        return {alarm.kind: alarm.level for alarm in self.alarms.by_urgency}


@pytest.fixture
def path():
    return Path()


def test_a_condition_that_worsens_and_eases_is_one_episode_whose_alarm_follows_it(path):
    assert path.run(10, FAST) == path.run(28, FAST, LONG_FAST) == {"tachycardia": 1}
    assert path.run(4, FAST, LONG_FAST) == path.run(10, FAST) == {"tachycardia": 2}
    assert path.run(4, FAST) == {"tachycardia": 1}
    assert path.run(12) == {}
    assert path.ended == [("tachycardia", STEP_S, pytest.approx(56), STEP_S, Level.HIGH)]
    assert [alarm.level for alarm in path.said if alarm.state == "raised"] == [1, 2, 1]


def test_a_harmless_episode_is_counted_and_raises_no_alarm(path):
    path.run(4, ("tachycardia", Level.LOW, 0))
    path.run(4)
    assert ([episode.level for episode in path.ended], path.said) == ([Level.LOW], [])


def test_a_condition_that_flickers_stays_one_alarm(path):
    for _ in range(5):
        path.run(2, VT)
        path.run(8)
    assert (len(path.ended), len(path.said)) == (5, 1)


@pytest.mark.parametrize("sight", [Sight.NONE, Sight.UNSURE, Sight.ABSENT])
def test_only_positive_evidence_clears_a_high_alarm_or_lowers_it(path, sight):
    path.run(2, VT)
    assert path.run(300, ("vt_vf", Level.AVERAGE, 0), sight=sight) == {"vt_vf": 2}
    assert path.run(300, sight=sight) == {"vt_vf": 2}
    assert len(path.ended) == 1
    assert path.run(9) == {}


@pytest.mark.parametrize("sight", [Sight.NONE, Sight.ABSENT])
def test_a_person_ends_an_alarm_that_cannot_be_ruled_out_but_not_one_that_goes_on(path, sight):
    path.run(2, VT)
    assert path.run(60, sight=sight) == {"vt_vf": 2}
    path.alarms.acknowledge(path.said[0].id, path.now_s)
    assert path.run(60, VT) == {"vt_vf": 2}
    assert path.run(60, sight=sight) == {}


def test_one_event_makes_one_alarm(path):
    assert path.run(40, VT, FAST, LONG_FAST, ("af", Level.AVERAGE, 0)) == {"vt_vf": 2}
    assert path.run(40, ("vt_vf", Level.AVERAGE, 0), LONG_FAST) == {"tachycardia": 2}


def test_a_hold_time_carries_on_after_a_restart_and_the_onset_stays_true(path):
    path.run(20, LONG_FAST)
    after = Path()
    after.episodes.recall(*path.episodes.remember(), stopped_s=20, away_s=40)
    after.run(6, sight=Sight.NONE)
    assert (after.run(4, LONG_FAST), after.run(1.2, LONG_FAST)) == ({}, {"tachycardia": 2})
    assert after.said[0].onset_offset_s == pytest.approx(-70, abs=0.5)


def test_an_inherited_alarm_waits_while_its_condition_is_being_timed_again(path):
    path.run(32, LONG_FAST)
    after = Path()
    after.alarms.inherit(path.said, {})
    assert (after.run(60, LONG_FAST), after.said) == ({"tachycardia": 2}, [])
