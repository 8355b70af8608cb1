import json
import math
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsegate.gateway.protocol import wire
from pulsegate.gateway.protocol.messages import Envelope, Vitals
from pulsegate.gateway.protocol.schema import schemas
from pulsegate.gateway.protocol.topics import split_topic, topic_for
from tests.support.drafts import START, alarm, risk, strip, vitals

ENVELOPE = Envelope(device="bed-1", stream="s", seq=7, time=START, time_synced=False, source="live")


@pytest.mark.parametrize("body", [risk(None), vitals(), alarm(), strip()], ids=lambda body: body.topic)
def test_a_message_comes_back_and_fits_only_its_own_schema(body):
    payload = wire.encode(ENVELOPE, body)
    assert wire.decode(body.topic, payload) == (ENVELOPE, body)
    jsonschema.validate(json.loads(payload), schemas()[body.topic])
    for wrong in ({"seq": 0}, {"source": "guessed"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(json.loads(payload) | wrong, schemas()[body.topic])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(payload), schemas()["dropped"])


def test_the_published_schemas_are_current():
    published = (Path(__file__).parents[3] / "docs/schemas").glob("*.json")
    hint = "run: python -m pulsegate.gateway.protocol.schema docs/schemas"
    assert {path.stem: json.loads(path.read_text()) for path in published} == schemas(), hint


def test_no_value_is_null_and_never_nan():
    message = json.loads(wire.encode(ENVELOPE, Vitals(heart_rate_bpm=math.nan)))
    assert (message["heart_rate_bpm"], message["spo2_percent"]) == (None, None)


@given(st.binary() | st.sampled_from([b'{"x":' + b"[" * 100_000, b'{"device":"\xff"}', b" " * 2**19, b"{}"]))
def test_anything_else_is_a_wire_error(payload):
    with pytest.raises(wire.WireError):
        wire.decode("risk", payload)


def test_topics():
    assert split_topic(topic_for("bed-1", "risk")) == ("bed-1", "risk")
    for foreign in (
        "",
        "pulsegate/v1/risk",
        "pulsegate/v2/a/risk",
        "pulsegate/v1/a/b/risk",
        "pulsegate/v1/../risk",
    ):
        assert split_topic(foreign) is None
