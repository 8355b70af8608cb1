import json
import stat

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

from pulsegate.common.errors import InputError
from pulsegate.gateway.control.config import ControlConfig
from pulsegate.gateway.control.gate import CHALLENGE_LIFE_S, CHALLENGE_TURN_S, UNSIGNED_BURST, CommandGate
from pulsegate.gateway.protocol.commands import (
    MAX_BUNDLE_BYTES,
    MAX_COMMAND_BYTES,
    Acknowledge,
    ChangeSettings,
    Resend,
    ResetModel,
    StreamLive,
    UpdateModel,
)
from pulsegate.gateway.protocol.signing import (
    create_signing_key,
    load_signing_key,
    public_key_text,
    sign_command,
)

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
OPEN = [Resend("s", 1, 5), StreamLive(30)]
GUARDED = [
    Acknowledge("a1"),
    ChangeSettings(1, {"tachycardia_bpm": 150}, {"sex": "male"}),
    UpdateModel("eho-rbm", {"manifest.json": b"{}"}),
    ResetModel("mfo-tcnn"),
]


class Device:
    def __init__(self, hub_key=KEY):
        self.now_s = 0.0
        self.gate = CommandGate("bed-1", hub_key and public_key_text(hub_key), lambda: self.now_s)

    def signed(self, command=GUARDED[0], key=KEY, device="bed-1", id="1"):
        return sign_command(key, command, device=device, challenge=self.gate.challenge or "none", id=id)

    def drop_reason(self, payload):
        before = self.gate.dropped
        assert self.gate.admit(payload) is None
        (reason,) = (reason for reason, count in self.gate.dropped.items() if count != before.get(reason))
        return reason


@pytest.mark.parametrize("command", OPEN + GUARDED)
def test_a_signed_command_is_admitted_once(command):
    device = Device()
    payload = device.signed(command)
    assert device.gate.admit(payload) == (command, "1")
    assert device.drop_reason(payload) == "replayed"


@pytest.mark.parametrize("hub_key", [KEY, None])
def test_only_resend_and_live_need_no_signature(hub_key):
    device = Device(hub_key)
    assert [device.gate.admit(msgspec.json.encode(command)) for command in OPEN] == [(c, None) for c in OPEN]
    assert {device.drop_reason(msgspec.json.encode(command)) for command in GUARDED} == {"unsigned"}


def test_a_device_without_a_key_offers_no_challenge_and_trusts_no_signature():
    device = Device(None)
    assert device.gate.challenge is None
    assert device.drop_reason(device.signed()) == "forged"


def test_another_key_or_another_device_is_refused():
    device = Device()
    assert device.drop_reason(device.signed(key=Ed25519PrivateKey.generate())) == "forged"
    assert device.drop_reason(device.signed(device="bed-2")) == "foreign"


def test_a_command_does_not_survive_a_restart():
    assert Device().drop_reason(Device().signed()) == "expired"


def test_a_command_outlives_one_turn_of_the_challenge_and_then_expires():
    device = Device()
    first, second, challenge = device.signed(id="1"), device.signed(id="2"), device.gate.challenge
    device.now_s = CHALLENGE_TURN_S
    assert device.gate.challenge != challenge
    assert device.gate.admit(first)
    device.now_s = CHALLENGE_LIFE_S
    assert device.drop_reason(second) == "expired"


def test_the_largest_bundle_fits_and_a_larger_payload_does_not():
    device = Device()
    assert device.gate.admit(device.signed(UpdateModel("eho-rbm", {"a.onnx": bytes(MAX_BUNDLE_BYTES)})))
    assert device.drop_reason(bytes(MAX_COMMAND_BYTES + 1)) == "oversized"


@pytest.mark.parametrize(
    "name", ["../a.onnx", "/tmp/a.onnx", "a/b.onnx", "a.py", "a.onnx\n", ".json", "a.pkl"]
)
def test_a_bundle_may_hold_only_plain_model_files(name):
    device = Device()
    assert device.drop_reason(device.signed(UpdateModel("eho-rbm", {name: b""}))) == "malformed"
    with pytest.raises(InputError, match="cannot be sent"):
        UpdateModel.from_files({"manifest.json": b'{"name": "eho-rbm"}', name: b""})


def test_a_flood_of_unsigned_commands_is_cut_off_and_blocks_no_signed_one():
    device = Device()
    admitted = [device.gate.admit(b'{"command": "live"}') for _ in range(1000)]
    assert sum(map(bool, admitted)) == UNSIGNED_BURST
    assert device.gate.admit(device.signed())
    device.now_s += 1
    assert device.gate.admit(b'{"command": "live"}')


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\xff\xfe",
        b"[]",
        b'{"command": "reboot"}',
        b'{"command": "\xff"}',
        b'{"command": "resend", "stream": "s", "first_seq": 5, "last_seq": 1}',
        b'{"command": "live", "seconds": 1e999}',
        b'{"signature": "not base64"}',
        pytest.param(b'{"x":' * 100_000, id="deep"),
    ],
)
def test_malformed_payloads_are_counted(payload):
    assert Device().drop_reason(payload) == "malformed"


@settings(max_examples=300)
@given(st.sampled_from(GUARDED), st.integers(min_value=0), st.integers(0, 3), st.binary(max_size=3))
def test_no_edit_of_a_signed_payload_changes_the_command(command, position, removed, inserted):
    device = Device()
    payload = device.signed(command)
    position %= len(payload)
    admitted = device.gate.admit(payload[:position] + inserted + payload[position + removed :])
    assert admitted == (command, "1") or sum(device.gate.dropped.values()) == 1


FIELDS = ["command", "signature", "order", "stream", "first_seq", "last_seq", "seconds", "alarm_id", "files"]
WORDS = st.sampled_from(["resend", "live", "acknowledge", "settings", "update_model", "reset_model", "AAAA"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | WORDS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), values),
    max_leaves=8,
)


@settings(max_examples=200)
@given(JSON)
def test_no_unsigned_json_passes_as_a_guarded_command(value):
    admitted = Device().gate.admit(json.dumps(value).encode())
    assert admitted is None or isinstance(admitted.command, Resend | StreamLive)


def test_a_signing_key_is_private_and_never_replaced(tmp_path):
    path = tmp_path / "key.pem"
    key = create_signing_key(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(FileExistsError):
        create_signing_key(path)
    assert public_key_text(load_signing_key(path)) == public_key_text(key)
    path.write_text("nonsense")
    with pytest.raises(InputError, match="cannot read the signing key"):
        load_signing_key(path)


@pytest.mark.parametrize("text", ["", "short", "é" * 44, public_key_text(KEY)[:-4]])
def test_a_bad_hub_key_is_refused_with_the_config(text):
    with pytest.raises(ValueError, match="hub_key must be"):
        ControlConfig(hub_key=text)


def test_a_bundle_folder_may_hold_other_files_and_a_bad_one_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot read the bundle folder"):
        UpdateModel.from_folder(tmp_path / "absent")
    with pytest.raises(InputError, match="has no manifest"):
        UpdateModel.from_folder(tmp_path)
    for name in ("manifest.json", "._level.onnx", "notes.txt", "level.onnx"):
        (tmp_path / name).write_text('{"name": "eho-rbm"}')
    assert set(UpdateModel.from_folder(tmp_path).files) == {"manifest.json", "level.onnx"}
    (tmp_path / "level.onnx").write_bytes(bytes(MAX_BUNDLE_BYTES))
    with pytest.raises(InputError, match="larger than 2 MiB"):
        UpdateModel.from_folder(tmp_path)
