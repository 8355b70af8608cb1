import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pulsegate.gateway.control.gate import CHALLENGE_TURN_S
from pulsegate.gateway.control.settings import FILE_NAME
from pulsegate.gateway.protocol.commands import Acknowledge, ChangeSettings
from pulsegate.gateway.risk import Limits, Profile
from pulsegate.gateway.risk.limits import WHILE_UNSET

HIGH = "heart_rate_high_bpm"
fuzzed = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


def test_the_hubs_values_reach_the_monitor_and_survive_a_restart(device):
    assert device.send(ChangeSettings(1, {HIGH: 110}, {"age_years": 71})).outcome == "done"
    (given_to_monitor,) = device.requests
    assert (given_to_monitor.limits.heart_rate_high_bpm, given_to_monitor.profile.age_years) == (110, 71)
    device.start()
    status = device.turn()
    assert (status.settings_revision, status.limits[HIGH], status.profile["age_years"]) == (1, 110, 71)
    assert device.control.settings == given_to_monitor


def test_the_same_settings_ten_times_have_no_effect(device):
    device.send(ChangeSettings(1, {HIGH: 110}))
    written = (device.state_dir / FILE_NAME).stat()
    assert {device.send(ChangeSettings(1, {HIGH: 110})).outcome for _ in range(10)} == {"done"}
    assert len(device.requests) == 1
    assert (device.state_dir / FILE_NAME).stat() == written


def test_a_late_command_never_undoes_a_newer_one(device):
    device.send(ChangeSettings(2, {HIGH: 110}))
    assert "not newer" in device.send(ChangeSettings(1, {HIGH: 130})).detail
    assert device.turn().limits[HIGH] == 110


def test_a_command_signed_again_is_carried_out_once(device):
    device.send(Acknowledge("a"), id="same")
    device.now_s += CHALLENGE_TURN_S
    device.send(Acknowledge("a"), id="same")
    assert device.requests == [Acknowledge("a")]


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"heart_rate_hihg_bpm": 110}, "hihg"),
        ({HIGH: "fast"}, HIGH),
        ({HIGH: None}, HIGH),
        ({HIGH: 42}, HIGH),
    ],
)
def test_bad_values_are_refused_with_the_cause_which_stays_out_of_the_log(device, caplog, limits, cause):
    result = device.send(ChangeSettings(1, limits))
    assert result.outcome == "refused" and cause in result.detail
    assert (device.requests, device.turn().settings_revision) == ([], 0)
    assert "refused command" in caplog.text and cause not in caplog.text


def test_a_limit_stays_unset_until_someone_sets_it_and_after_it_is_taken_back(device):
    def outer_limits():
        device.start()
        return [device.turn().limits[name] for name in WHILE_UNSET]

    device.send(ChangeSettings(1, {HIGH: 110}))
    assert outer_limits() == [None, None, None]
    device.send(ChangeSettings(2, {"tachycardia_bpm": 180}))
    assert outer_limits() == [None, 180, None]
    device.send(ChangeSettings(3))
    assert outer_limits() == [None, None, None]


def test_settings_that_cannot_be_stored_are_refused(device):
    (device.state_dir / FILE_NAME).with_suffix(".draft").mkdir()
    assert device.send(ChangeSettings(1, {HIGH: 110})).outcome == "refused"
    assert not device.requests


def test_the_hubs_values_outlast_a_reload_until_it_takes_them_back(device):
    device.send(ChangeSettings(1, {HIGH: 110}))
    device.configure(f"[limits]\n{HIGH} = 100\nheart_rate_low_bpm = 50")
    limits = device.reload().limits
    assert (limits[HIGH], limits["heart_rate_low_bpm"]) == (110, 50)
    device.send(ChangeSettings(2))
    assert device.turn().limits[HIGH] == 100


@pytest.mark.parametrize(
    "text", ["[limits", "[limits]\nheart_rate_low_bpm = 115", 'rules_file = "absent.toml"']
)
def test_a_bad_file_is_refused_until_it_is_mended(device, text):
    device.send(ChangeSettings(1, {HIGH: 110}))
    device.configure(text)
    assert "the earlier settings stay" in device.reload().problems[0]
    assert len(device.requests) == 1
    device.configure("")
    assert not device.reload().problems


@pytest.mark.parametrize("content", [b"", b"\xff", b'{"format_version": 2}', b'{"limits": {"gone": 1}}'])
def test_damaged_stored_settings_are_reported_and_can_be_sent_again(device, content):
    (device.state_dir / FILE_NAME).write_bytes(content)
    device.start()
    assert "stored settings cannot be used" in device.turn().problems[0]
    assert device.send(ChangeSettings(1, {HIGH: 110})).outcome == "done"
    assert not device.turn().problems


VALUES = (
    st.none()
    | st.booleans()
    | st.integers(-1, 300)
    | st.integers()
    | st.floats()
    | st.text(min_size=1, max_size=5)
)


def some_of(section):
    return st.dictionaries(st.sampled_from(section.__struct_fields__), VALUES, max_size=2)


@fuzzed
@given(some_of(Limits), some_of(Profile))
def test_any_values_are_put_in_force_whole_or_not_at_all(device, limits, profile):
    before = device.turn()
    result = device.send(ChangeSettings(before.settings_revision + 1, limits, profile))
    after, sent = device.turn(), msgspec.json.decode(msgspec.json.encode([limits, profile]))
    if result.outcome == "done":
        assert sent[0].items() <= after.limits.items() and sent[1].items() <= after.profile.items()
    else:
        assert (after.limits, after.profile) == (before.limits, before.profile)


CONFIG = f"""device = "bed-1"
[mqtt]
url = "mqtts://hub.example.org:8883"
[sensors.ecg]
type = "ad8232"
[indicator]
led_pin = 5
[limits]
{HIGH} = 100
[profile]
sex = "female"
""".encode()
PIECES = st.binary(max_size=3) | st.sampled_from(
    [b"nan", b"inf", b"9" * 5000, b"[" * 2000, b"\n", b"1979-05-27"]
)


@settings(fuzzed, max_examples=300)
@given(st.integers(0, len(CONFIG)), st.integers(0, 4), PIECES)
def test_no_damage_to_the_config_file_breaks_a_reload(device, position, removed, inserted):
    before = device.control.settings
    device.config_file.write_bytes(CONFIG[:position] + inserted + CONFIG[position + removed :])
    status = device.reload()
    assert device.control.settings == before if status.problems else 45 < status.limits[HIGH] <= 180
