import base64
import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from pulsegate.gateway.protocol.lora_frame import LORAWAN_PORT, StatusFrame, encode_frame
from pulsegate.gateway.protocol.messages import EarlierPressure
from pulsegate.hub.enrolment import enrol
from pulsegate.hub.ingest import batch, senders
from pulsegate.hub.ingest.present import Present
from pulsegate.hub.store import schema
from pulsegate.hub.wording import utc


def test_each_message_counts_once_whatever_the_order_and_the_worker(site):
    devices = [site.speaker(f"home-{number}") for number in range(8)]
    said = [device.vitals(heart_rate_bpm=60 + index) for index in range(21) for device in devices]
    said = [*said, *(device.risk(0) for device in devices)] * 2
    Random(1).shuffle(said)
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(lambda start: site.hear(*said[start : start + 16]), range(0, len(said), 16)))

    assert (site.counters()["stored"], site.counters()["repeated"]) == (176, 176)
    assert {(row.last_seq, row.missing) for row in site.rows(schema.streams)} == {(22, 0)}
    assert {row.heart_rate_bpm_count for row in site.rows(schema.trends)} == {21}
    assert dict(site.history("hour").steps[0].measures["heart_rate_bpm"]) == {
        "mean": 70,
        "min": 60,
        "max": 80,
    }


def test_bad_messages_are_set_aside_and_the_rest_go_on(site):
    device = site.speaker()
    topic, good = device.risk(1, "af")
    bad = [
        (topic, b"{not json"),
        (topic, b"\xff\xfe"),
        (topic, b'{"x":' + b"[" * 100_000),
        (topic, b" " * 300_000),
        (topic, site.speaker("home-2").risk(0).payload),
        ("pulsegate/v1/<b>/risk", good),
        (topic, device.risk(0).payload.replace(b'"level":0', b'"level":7')),
        device.alarm(kind="a\0b"),
        device.vitals(heart_rate_bpm=1e308),
        device.status(last_seq=10**30),
        ("v3/app/devices/x/up", b"[]"),
    ]
    site.hear(*bad[:5], (topic, good), *bad[5:], (topic, b""))

    assert [(person.name, person.state) for person in site.triage().people] == [("home-1", "average")]
    assert (
        site.counters().items()
        >= {"set_aside:malformed": 9, "set_aside:oversized": 1, "set_aside:foreign": 1}.items()
    )
    assert max(len(row.payload) for row in site.rows(schema.set_aside)) == batch.SET_ASIDE_BYTES
    assert [(row.missing, row.lost) for row in site.rows(schema.streams)] == [(0, 3)]


def test_a_message_that_breaks_the_store_does_not_stop_its_batch(site, monkeypatch):
    monkeypatch.setattr(Present, "take_alarm", lambda *_: 1 / 0)
    device = site.speaker()
    site.hear(device.risk(0), device.alarm(), device.risk(2))
    assert (site.person().state, site.counters()["stored"]) == ("high", 2)
    assert [row.reason for row in site.rows(schema.set_aside)] == ["unstorable"]


def test_devices_past_the_limit_are_refused(site, monkeypatch):
    monkeypatch.setattr(senders, "MAX_DEVICES", 2)
    site.hear(*(site.speaker(name).risk(0) for name in "abc"))
    assert (site.triage().matching, site.counters()["set_aside:over_limit"]) == (2, 1)


def test_an_alarm_is_one_row_in_any_order(site):
    device = site.speaker()
    raised, cleared = device.alarm(ago_s=60), device.alarm("cleared", ago_s=10)
    site.hear(cleared, raised, raised, site.speaker(stream="new card").alarm())
    first, same_id_on_new_card = site.rows(schema.alarms)
    assert [site.now_s - time_s for time_s in (first.onset_s, first.raised_s, first.cleared_s)] == [
        63,
        60,
        10,
    ]
    assert same_id_on_new_card.cleared_s is None


def test_trends_wear_time_and_pressure_readings(site):
    device = site.speaker()
    said = [device.risk(0, ago_s=25 * 3600), device.risk(2, ago_s=20 * 86_400)]
    for minute in range(90):
        pressure = {
            "systolic_mmhg": 131,
            "diastolic_mmhg": 82,
            "pressure_age_s": (90 - minute) * 60 + minute % 2,
        }
        said += [
            device.risk(0 if minute < 70 else None, ago_s=minute * 60),
            device.vitals(minute * 60, pulse_rate_bpm=64, **pressure),
        ]
    site.hear(*said, device.risk(1))

    assert site.person().wear_minutes == 70
    for span, expected in {"hour": (0, 1, 59, 0), "day": (0, 1, 69, 20), "month": (1, 1, 70, 20)}.items():
        steps = site.history(span).steps
        assert (
            tuple(
                sum(step.minutes[level] for step in steps) for level in ("high", "average", "low", "unknown")
            )
            == expected
        )
    assert [(each.systolic_mmhg, each.time) for each in site.history("day").pressures] == [
        (131, utc(site.now_s - 5401))
    ]


def test_readings_from_a_cuffs_memory_are_kept_at_their_own_times(site):
    earlier = [EarlierPressure(-7200, 210, 125), EarlierPressure(-600, 150, 95)]
    latest = {"systolic_mmhg": 125, "diastolic_mmhg": 80, "pressure_age_s": 5}
    device = site.speaker()
    site.hear(device.risk(0), device.vitals(0, earlier_pressures=earlier, **latest))
    assert [(each.systolic_mmhg, each.time) for each in site.history("day").pressures] == [
        (systolic, utc(site.now_s - age_s)) for systolic, age_s in ((210, 7200), (150, 600), (125, 5))
    ]


def test_a_lora_report_stands_until_the_full_history_arrives(site):
    device = site.speaker()
    journalled = [device.vitals(heart_rate_bpm=171.5), device.risk(2, "vt_vf"), device.alarm()]
    frame = {"reason": "vt_vf", "alarm": True, "heart_rate_bpm": 170, "counter": 9}
    site.hear(*[device.lora(2, **frame)] * 2)
    site.now_s += 20
    site.hear(device.lora(2, age_s=20, **frame))
    (step,) = site.history("hour").steps
    assert (site.person().state, site.person().link, step.lora) == ("high", "lora", True)
    assert [(row.origin, row.kind) for row in site.rows(schema.alarms)] == [("lora", "vt_vf")]

    site.hear(*journalled, device.risk(0))
    site.let_late_alarms_settle()
    (step,) = site.history("hour").steps
    assert (site.person().link, step.lora, step.measures["heart_rate_bpm"].mean) == ("mqtt", False, 171.5)
    assert [(row.origin, row.key) for row in site.rows(schema.alarms)] == [("mqtt", "a1")]


def test_a_high_lora_heartbeat_raises_the_alarm_whose_frame_was_lost(site):
    device = site.speaker()
    for counter, level in enumerate([0, 2, 2, 0]):
        site.now_s += 300
        site.hear(device.lora(level, reason="asystole" if level else None, counter=counter))
        site.watch()
    assert [(row.kind, row.cleared_s) for row in site.rows(schema.alarms)] == [("asystole", site.now_s)]


@pytest.mark.parametrize("server", ["things", "chirpstack"])
def test_lorawan_uplinks_reach_the_enrolled_device(site, tmp_path, server):
    enrol(site, "home-1", tmp_path / "out", "test", dev_eui="70:b3:d5:7e:d0:00:00:01")
    data = base64.b64encode(encode_frame(StatusFrame(level=1, reason="af", heart_rate_bpm=112))).decode()
    time = f"{utc(site.now_s):%Y-%m-%dT%H:%M:%S}.000000123Z"

    def uplink(eui, port=LORAWAN_PORT):
        if server == "things":
            message = {"f_port": port, "frm_payload": data, "rx_metadata": [{"rssi": -90}]}
            body = {"end_device_ids": {"dev_eui": eui}, "received_at": time, "uplink_message": message}
            return "v3/pilot@ttn/devices/x/up", json.dumps(body).encode()
        body = {
            "deviceInfo": {"devEui": eui.lower()},
            "time": time,
            "fPort": port,
            "data": data,
            "rxInfo": [],
        }
        return f"application/1/device/{eui}/event/up", json.dumps(body).encode()

    site.hear(uplink("70B3D57ED0000001"), uplink("70B3D57ED0000001", port=0), uplink("70B3D57ED0000002"))
    assert (site.person().state, site.person().link, site.person().heart_rate_bpm) == ("average", "lora", 112)
    assert [row.reason for row in site.rows(schema.set_aside)] == ["unknown_eui"]
