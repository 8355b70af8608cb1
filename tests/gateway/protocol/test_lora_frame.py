import json
import random
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsegate.gateway.protocol import lora_frame
from pulsegate.gateway.protocol.lora_frame import (
    FrameError,
    LoraReport,
    StatusFrame,
    decode_frame,
    encode_frame,
    make_report,
)
from pulsegate.gateway.protocol.messages import LABELS
from pulsegate.gateway.protocol.reasons import TABLE
from pulsegate.gateway.protocol.schema import with_reasons

DECODER = Path(__file__).parents[3] / "deploy/lorawan/decoder.js"


def round_trip(**fields):
    return decode_frame(encode_frame(StatusFrame(**{"level": 0} | fields)))


def test_the_layout_is_fixed():
    frame = StatusFrame(
        level=2,
        alarm=True,
        counter=5,
        reason="tachycardia",
        heart_rate_bpm=180,
        systolic_mmhg=120,
        diastolic_mmhg=80,
        spo2_percent=97,
        pressure_age_s=240,
        age_s=3,
        interval_s=120,
    )
    bits = "01 10 1 00 00000101 000101 010110100 001111000 01010000 1100001 0010 00000011 001011"
    assert encode_frame(frame) == int(bits.replace(" ", ""), 2).to_bytes(9)
    assert decode_frame(encode_frame(frame)) == frame


@pytest.mark.parametrize("field", ["heart_rate_bpm", "systolic_mmhg", "diastolic_mmhg", "spo2_percent"])
def test_no_value_is_neither_zero_nor_a_large_value(field):
    def carried(value):
        return getattr(round_trip(**{field: value}), field)

    assert [carried(value) for value in (None, float("nan"), 0, 99.6)] == [None, None, 0, 100]
    assert carried(10_000) > 100


@pytest.mark.parametrize("level", LABELS)
def test_each_level_survives(level):
    assert round_trip(level=level).level == level


def test_every_built_in_reason_has_a_code_and_a_users_own_is_other():
    sent = [reason for reason, row in TABLE.items() if row.level != 0]
    assert [round_trip(reason=reason).reason for reason in sent] == sent
    assert round_trip(reason="my_rule").reason == "other"


@given(st.floats(0, 86400), st.floats(10, 30000))
def test_durations_are_rounded_up_by_at_most_a_little(age_s, interval_s):
    frame = round_trip(age_s=age_s, interval_s=interval_s)
    assert age_s <= frame.age_s <= 1 + 1.2 * age_s
    assert interval_s <= frame.interval_s <= 10 + 1.5 * interval_s


def test_a_report_is_dated_by_the_receiver_and_names_its_silence_limit():
    now = datetime(2027, 1, 1, tzinfo=UTC)
    report = make_report("pi1", StatusFrame(level=None, age_s=40, interval_s=120), now)
    assert (report.label, now - report.time) == ("unknown", timedelta(seconds=40))
    assert report.valid_until - now == timedelta(seconds=300)
    assert msgspec.json.decode(msgspec.json.encode(report), type=LoraReport) == report


@pytest.mark.parametrize(
    ("level", "interval_s", "valid_s"), [(0, 1500, 300), (0, 60, 150), (1, 1500, 3750), (2, 1500, 3750)]
)
def test_a_low_holds_for_five_minutes_at_most(level, interval_s, valid_s):
    now = datetime(2027, 1, 1, tzinfo=UTC)
    report = make_report("pi1", StatusFrame(level=level, interval_s=interval_s), now)
    assert report.valid_until - now == timedelta(seconds=valid_s)


def test_the_codes_of_the_first_release_never_change():
    first = """asystole vt_vf bradycardia tachycardia pressure_severe spo2_severe af pause frequent_ectopy
        heart_rate_low heart_rate_high pressure_low pressure_high spo2_low window_model warming_up leads_off
        saturated mains_hum noise no_data flat_ecg no_pulse model_failed no_signal movement absent
        pulse_disagrees no_airtime spo2_falling early_warning irregular_pulse no_reading"""
    assert [TABLE[reason].lora_code for reason in first.split()] == list(range(2, 35))


def test_the_decoder_lists_the_reasons_of_the_table():
    assert with_reasons(DECODER.read_text()) == DECODER.read_text()


def test_the_javascript_decoder_agrees_with_python_on_frames_and_on_rubbish():
    if not shutil.which("node"):
        pytest.skip("node is not installed")
    rng = random.Random(1)
    payloads = [bytes([0x40 | rng.getrandbits(6)]) + rng.randbytes(8) for _ in range(6000)]
    payloads += [rng.randbytes(rng.randrange(20)) for _ in range(2000)]
    payloads += [encode_frame(StatusFrame(level=None))]
    inputs = [{"fPort": lora_frame.LORAWAN_PORT, "bytes": list(payload)} for payload in payloads]
    # ChirpStack runs the decoder as a module, where an undeclared variable is an error.
    script = f"""'use strict'; {DECODER.read_text()}
        console.log(JSON.stringify(JSON.parse(require('fs').readFileSync(0)).map(decodeUplink)))"""
    given_json = json.dumps([*inputs, inputs[-1] | {"fPort": 3}])
    node = subprocess.run(
        ["node", "-e", script], input=given_json, capture_output=True, text=True, check=True
    )
    *outputs, other_port = json.loads(node.stdout)

    def expected(payload):
        try:
            frame = decode_frame(payload)
        except FrameError as error:
            return {"errors": [str(error)]}
        added = {"label": LABELS[frame.level], "valid_for_s": lora_frame.level_holds_s(frame)}
        return {"data": msgspec.structs.asdict(frame) | added}

    assert outputs == [expected(payload) for payload in payloads]
    assert {output["data"]["age_s"] for output in outputs if "data" in output} == set(lora_frame.AGE_STEPS_S)
    assert "errors" in other_port
