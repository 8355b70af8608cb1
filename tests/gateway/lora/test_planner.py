"""Failover and the budget, seen from the network."""

import random
import time
from itertools import pairwise

import pytest

from pulsegate.gateway.protocol.messages import Vitals
from tests.support.lora import MODEMS, alarm, lorawan_device, most_in_any

DAY_S = 86400


@pytest.fixture
def device(tmp_path):
    with lorawan_device(tmp_path, fair_use=False) as device:
        yield device


def present_at_receiver(device):
    dated = [
        (up.at_s - frame.age_s, frame)
        for up, frame in zip(device.network.uplinks, device.heard(), strict=True)
    ]
    return max(reversed(dated), key=lambda pair: pair[0])[1]


def test_nothing_is_sent_while_mqtt_delivers(device):
    device.mqtt_is_up = device.broker_has_alarms = True
    device.run(300)
    device.raise_alarm()
    device.run(300)
    assert device.heard() == []
    assert device.modem.joined


def test_an_alarm_goes_by_lora_when_a_broker_that_seems_up_does_not_take_it(device):
    device.mqtt_is_up = True
    device.run(60)
    device.raise_alarm()
    device.run(60)
    assert [(frame.reason, frame.age_s) for frame in device.heard()] == [("asystole", 2)]


def test_changes_and_heartbeats_go_out_only_while_mqtt_is_down(device):
    device.run(260)
    device.become(1, "af")
    device.run(20)
    device.become(None, "leads_off")
    device.run(20)
    device.mqtt_is_up = True
    device.run(600)
    assert [frame.level for frame in device.heard()] == [0, 0, 0, 1, None]
    assert [frame.counter for frame in device.heard()] == [0, 1, 2, 3, 4]
    assert {frame.interval_s for frame in device.heard()} == {120}


def test_a_brief_loss_of_signal_is_not_worth_a_packet(device):
    device.run(30)
    device.become(None, "noise")
    device.run(5)
    device.become(0)
    device.run(30)
    assert len(device.heard()) == 1


def test_a_short_alarm_goes_out_after_the_level_has_fallen_and_the_present_follows(device):
    device.run(60)
    device.modem.blocked_until_s = device.clock() + 100
    device.raise_alarm("vt_vf")
    device.run(3)
    device.become(0, also=[alarm("vt_vf", state="cleared")])
    device.run(120)
    assert [(frame.level, frame.age_s) for frame in device.heard()] == [(0, 0), (2, 100), (0, 0)]


def test_an_alarm_just_after_a_report_is_followed_by_the_present(device):
    device.run(11)
    device.raise_alarm()
    device.run(5)
    assert [(frame.level, frame.alarm) for frame in device.heard()] == [(0, False), (2, True), (2, False)]


def test_an_alarm_survives_a_power_cut_before_it_was_sent(device):
    device.raise_alarm()
    device.cut_power()
    device.become(None, "warming_up")
    device.run(30)
    assert [frame.reason for frame in device.heard()] == ["asystole", "warming_up"]
    device.cut_power()
    device.run(30)
    assert len(device.heard_alarms()) == 1


def test_a_lesser_alarm_never_hides_a_high_level(device):
    device.run(60)
    device.raise_alarm()
    device.run(60)
    device.become(2, "asystole", also=[alarm("no_signal", None)])
    device.run(300)
    assert {frame.level for frame in device.heard()[1:]} == {2}
    device.become(0)
    device.run(30)
    assert device.heard_alarms()[-1].reason == "no_signal"
    assert present_at_receiver(device).level == 0


@pytest.mark.parametrize(("level", "reported"), [(0, None), (2, 2)])
def test_a_silent_monitor_ends_a_low_but_not_a_high(device, level, reported):
    device.become(level, also=[Vitals(heart_rate_bpm=70)])
    device.run(200, monitor_runs=False)
    first, *_, last = device.heard()
    assert (first.level, first.heart_rate_bpm, last.level, last.heart_rate_bpm) == (level, 70, reported, None)


def test_an_alarm_carries_no_rate_from_before_it(device):
    device.become(0, also=[Vitals(heart_rate_bpm=72)])
    device.run(8)
    device.raise_alarm()
    device.run(30)
    device.become(2, also=[alarm("bradycardia"), Vitals(heart_rate_bpm=31)])
    device.run(1)
    assert [frame.heart_rate_bpm for frame in device.heard_alarms()] == [None, 31]


def test_a_flood_of_alarms_is_capped_and_keeps_the_high_one(device):
    device.raise_alarm()
    for _ in range(40):
        device.raise_alarm("pause", 1)
    device.run(1)
    assert (device.heard()[0].reason, device.counts["abandoned"]) == ("asystole", 9)


def test_damaged_state_and_an_unwritable_folder_stop_no_alarm(device, tmp_path):
    (tmp_path / "lora.json").write_bytes(b'{"version":1,"spen\xff')
    device.cut_power()
    assert (tmp_path / "lora.damaged").exists()
    (tmp_path / "lora.draft").mkdir()
    device.raise_alarm()
    device.run(1)
    assert len(device.heard_alarms()) == 1
    assert not (tmp_path / "lora.json").exists()


@pytest.mark.parametrize("radio", MODEMS)
def test_a_restless_day_at_sf12_keeps_the_budget_and_the_reserve(tmp_path, radio, monkeypatch):
    rng = random.Random(29)
    with lorawan_device(tmp_path, radio, spreading_factor=12) as device:
        for hour in range(23):
            monkeypatch.setattr(time, "time", lambda hour=hour: 1.8e9 + (-3600, 14 * DAY_S)[hour % 2])
            for _ in range(12):
                device.become(rng.choice([0, 1, None]), also=[alarm("af", 1)] * (rng.random() < 0.1))
                device.run(300, step_s=25)
            if hour % 8 == 7:
                device.cut_power()
        device.modem.mac_reply_bytes = 2
        device.raise_alarm()
        device.run(1)
    assert [frame.age_s for frame in device.heard_alarms() if frame.level == 2] == [0]
    assert 15 < most_in_any(DAY_S, device.network.airtime) <= 30


def test_heartbeats_keep_the_interval_that_they_promise(tmp_path):
    with lorawan_device(tmp_path, spreading_factor=12) as device:
        device.run(2.5 * DAY_S, step_s=25)
    gaps_s = [later.at_s - earlier.at_s for earlier, later in pairwise(device.network.uplinks)]
    assert len(gaps_s) >= 18
    assert max(gaps_s) <= device.heard()[0].interval_s


def test_restarts_without_end_free_no_airtime(tmp_path):
    with lorawan_device(tmp_path, spreading_factor=12) as device:
        for _ in range(25):
            device.raise_alarm()
            device.run(20, step_s=5)
            device.cut_power()
    assert 20 < most_in_any(DAY_S, device.network.airtime) <= 30


def test_an_alarm_that_is_never_acknowledged_leaves_room_for_the_status_and_the_next_alarm(tmp_path):
    with lorawan_device(tmp_path, spreading_factor=12) as device:
        device.run(60)
        device.network.answers = False
        device.raise_alarm()
        device.become(1, "af")
        device.run(20 * 3600, step_s=25)
        assert present_at_receiver(device).level == 1
        assert device.heard_alarms()[-1].age_s > 12 * 3600
        for _ in range(3):
            device.raise_alarm("vt_vf")
            device.run(1)
    assert [frame.age_s for frame in device.heard_alarms() if frame.reason == "vt_vf"] == [0, 0, 0]
    assert most_in_any(DAY_S, device.network.airtime) <= 30


@pytest.mark.parametrize("spreading_factor", [9, 12])
def test_the_receiver_is_never_left_with_a_false_low_however_little_airtime_is_left(
    tmp_path, spreading_factor
):
    rng = random.Random(8)
    with lorawan_device(tmp_path, spreading_factor=spreading_factor) as device:
        for _ in range(120):
            level = rng.choice([0, 0, 1, None])
            device.become(level, also=[alarm("af", 1)] * (level == 1))
            device.run(30, step_s=15)
            assert level == 0 or present_at_receiver(device).level != 0
            device.run(600, step_s=300)
    assert {(0, None), (None, "no_airtime")} <= {(frame.level, frame.reason) for frame in device.heard()}


@pytest.mark.parametrize("is_lost", [False, True])
@pytest.mark.parametrize("alarms", [[], [alarm("af", 1)]])
def test_average_news_that_nobody_acknowledges_is_said_twice(tmp_path, alarms, is_lost):
    with lorawan_device(tmp_path) as device:
        device.run(60)
        device.network.in_range = not is_lost
        device.become(1, "af", also=alarms)
        device.run(5)
        device.network.in_range = True
        device.run(600, step_s=5)
        assert present_at_receiver(device).level == 1
        assert not device.reporter.agenda.alarms()
    assert [frame.alarm for frame in device.heard()[1:]] == [bool(alarms)] * (1 if is_lost else 2)
    assert len({frame.counter for frame in device.heard_alarms()}) == len(alarms)
    assert not any(uplink.confirmed for uplink in device.network.uplinks)


def test_an_echo_outlives_a_restart_and_waits_for_a_high_level_to_end(tmp_path):
    with lorawan_device(tmp_path) as device:
        device.run(60)
        device.raise_alarm("af", 1)
        device.run(5)
        device.cut_power()
        device.raise_alarm()
        device.run(120, step_s=5)
        assert [frame.reason for frame in device.heard_alarms()] == ["af", "asystole"]
        device.become(0)
        device.run(60, step_s=5)
        assert [frame.reason for frame in device.heard_alarms()] == ["af", "asystole", "af"]
        assert present_at_receiver(device).level == 0


def test_an_echo_never_takes_the_airtime_of_the_next_alarm(tmp_path):
    with lorawan_device(tmp_path, spreading_factor=12) as device:
        for kind in ("af", "pause"):
            device.raise_alarm(kind, 1)
            device.run(120, step_s=5)
        assert not device.reporter.agenda.alarms()
    assert [(frame.reason, frame.age_s) for frame in device.heard_alarms()] == [("af", 0), ("pause", 0)]


@pytest.mark.parametrize(
    ("synced_before", "synced_after", "age_s"), [(True, True, 2 * DAY_S), (True, False, 0), (False, True, 0)]
)
def test_an_alarms_age_counts_the_time_off_where_both_dates_are_sure(
    device, synced_before, synced_after, age_s
):
    device.has_time_service = synced_before
    device.raise_alarm()
    device.clock.now_s += 2 * DAY_S
    device.has_time_service = synced_after
    device.cut_power()
    device.run(30)
    assert [frame.age_s for frame in device.heard_alarms()] == [age_s]
    assert (present_at_receiver(device).level, present_at_receiver(device).age_s) == (2, 0)
