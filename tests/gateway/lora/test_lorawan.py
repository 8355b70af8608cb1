"""One contract for both LoRaWAN modems."""

import logging
import random
from contextlib import suppress

import pytest

from pulsegate.gateway.lora.radios.base import NotSent, Outcome, RadioError
from tests.support.lora import KEY, MODEMS, lorawan_device, most_in_any

pytestmark = pytest.mark.parametrize("radio", MODEMS)


@pytest.fixture
def device(tmp_path, radio):
    with lorawan_device(tmp_path, radio) as device:
        device.run(60)
        yield device


@pytest.mark.parametrize("region", ["EU868", "US915"])
def test_it_joins_reports_and_confirms_an_alarm(tmp_path, radio, region):
    with lorawan_device(tmp_path, radio, region) as device:
        device.run(60)
        device.raise_alarm()
        device.run(60)
    assert [(frame.level, frame.reason) for frame in device.heard()] == [(0, None), (2, "asystole")]
    assert [(uplink.port, uplink.confirmed) for uplink in device.network.uplinks] == [(2, False), (2, True)]
    assert [round(seconds, 3) for _, seconds in device.network.airtime] == [0.206] * 3
    assert device.reporter.problem is None


def test_an_alarm_is_repeated_with_its_counter_until_it_is_acknowledged(device):
    device.network.answers = False
    device.raise_alarm()
    device.run(30)
    assert "no acknowledgement" in device.reporter.problem
    device.network.answers = True
    device.run(600)
    alarms = device.heard_alarms()
    assert len(alarms) == 4
    assert len({frame.counter for frame in alarms}) == 1
    assert alarms[0].age_s == 0 and alarms[-1].age_s > 30
    assert device.reporter.problem is None


def test_a_busy_modem_is_asked_again_at_no_cost(device):
    device.modem.busy_replies = 3
    spent = len(device.reporter._file.state.spends)
    device.raise_alarm()
    device.run(10)
    assert (len(device.heard_alarms()), device.counts["busy"]) == (1, 3)
    assert len(device.reporter._file.state.spends) == spent + 1


def test_the_modems_own_duty_cycle_is_waited_out(device):
    device.modem.blocked_until_s = device.clock() + 42
    device.raise_alarm()
    device.run(44)
    assert [frame.age_s for frame in device.heard_alarms()] == [42]
    assert device.counts["duty_cycle"] == 1


@pytest.mark.parametrize("mac_reply_bytes", [2, 3, 11])
def test_an_alarm_gets_past_a_shrunken_payload_limit(tmp_path, radio, mac_reply_bytes):
    with lorawan_device(tmp_path, radio, "US915", spreading_factor=10) as device:
        device.run(60)
        device.modem.mac_reply_bytes = mac_reply_bytes
        device.raise_alarm()
        device.run(3)
    assert len(device.heard_alarms()) == 1
    assert len(device.network.airtime) == (3 if mac_reply_bytes == 2 else 4)
    assert max(seconds for _, seconds in device.network.airtime) < 0.4


def test_a_modem_that_restarted_unseen_joins_again_for_an_alarm(device):
    device.modem.reset()
    device.raise_alarm()
    device.run(2)
    assert (len(device.heard_alarms()), device.counts["joined"]) == (1, 2)


def test_an_alarm_outlives_a_restart_in_mid_transmission(device, radio):
    device.modem.resets_while_sending = 1
    device.raise_alarm()
    device.context.clock.hurries = radio == "wio-e5"  # Only a time-out shows that this one restarted.
    device.reporter.step()
    device.context.clock.hurries = False
    assert device.reporter.problem
    device.run(5)
    assert len(device.heard_alarms()) == 1


def test_an_unplugged_modem_is_reported_and_costs_no_airtime(device):
    device.modem.unplug()
    device.run(70)
    assert device.config.port in device.reporter.problem
    device.raise_alarm()
    device.run(60)
    assert len(device.reporter._file.state.spends) == 2
    assert len(device.reporter.agenda.alarms()) == 1


def test_failing_joins_leave_the_reserve_to_the_alarm(tmp_path, radio):
    with lorawan_device(tmp_path, radio, spreading_factor=12) as device:
        device.network.in_range = False
        device.raise_alarm()
        device.run(3600, step_s=10)
        assert "join" in device.reporter.problem
        device.network.in_range = True
        device.run(6 * 3600, step_s=20)
    assert len(device.heard_alarms()) == 1
    assert most_in_any(86400, device.network.airtime) <= 30


def test_the_key_reaches_no_log_and_no_status(tmp_path, radio, caplog):
    caplog.set_level(logging.DEBUG)
    with lorawan_device(tmp_path, radio) as device:
        refusal = f"+KEY: ERROR(-1) {KEY.hex()}\r\nAT+APPKEY={KEY.hex()}\r\nAT_PARAM_ERROR\r\n".encode()
        device.modem.garble = lambda line: refusal if "KEY" in device.modem.commands[-1] else line
        device.run(1)
    assert "KEY" in device.reporter.problem
    assert KEY.hex()[:8] not in (caplog.text + device.reporter.problem).lower()


def test_rubbish_between_lines_changes_nothing(device):
    rng = random.Random(2)
    device.modem.garble = lambda line: rng.randbytes(rng.choice([0, 5, 40])) + b"\r\n" + line
    device.modem.say("x" * 2000)
    for _ in range(30):
        assert device.uplink.send(bytes(9), confirmed=True) is Outcome.DONE
    assert device.counts["oversized"] == 1


def test_damaged_lines_never_pass_for_an_acknowledgement(device):
    rng = random.Random(3)

    def damage(line):
        at = rng.randrange(len(line))
        return line if rng.random() < 0.7 else line[:at] + rng.randbytes(2) + line[at + rng.randrange(3) :]

    device.network.answers = False
    device.modem.garble = damage
    device.context.clock.hurries = True
    outcomes = set()
    for _ in range(25):
        with suppress(RadioError, NotSent):
            outcomes.add(device.uplink.send(bytes(9), confirmed=True))
    assert outcomes == {Outcome.UNANSWERED}
