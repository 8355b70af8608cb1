"""A device and a receiver on emulated SX1276 chips, in one thread."""

import random
from collections import Counter

import pytest

from pulsegate.gateway.lora.budget import Budget
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.packets import REPLY_BYTES, DeviceKey, Kind, PacketError, Reply
from pulsegate.gateway.lora.radios.base import RadioContext, Reception
from pulsegate.gateway.lora.radios.sx1276 import Sx1276
from pulsegate.gateway.lora.receiver import Receiver
from pulsegate.gateway.lora.state import StateFile
from pulsegate.gateway.protocol.lora_frame import StatusFrame, encode_frame
from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.sx1276 import EmulatedSx1276
from tests.support.lora import KEY, Clock, Device, board_with, most_in_any, write_key

FRAME = encode_frame(StatusFrame(level=2, reason="asystole", alarm=True))
PI1 = DeviceKey("pi1", KEY)


class Link:
    def __init__(self, folder):
        clock, self._waited_s = Clock(), 0
        config = LoraConfig(radio="sx1276", region="EU868", key_file=write_key(folder))
        self.air, self.reports, self.counts, self.disk_works = Air(clock), [], Counter(), True
        self.device_chip, self.bridge_chip = EmulatedSx1276(self.air), EmulatedSx1276(self.air)
        self._radio = Sx1276(config, board_with(self.bridge_chip), RadioContext())
        self._radio.open()
        budget = Budget(config.limits, StateFile(folder / "bridge.json", clock))
        self.receiver = Receiver(
            [PI1], {}, self._store, budget, config.packet_airtime_s(REPLY_BYTES), self.counts
        )
        self.device = Device(
            folder, config, clock, board=board_with(self.device_chip), driver_clock=self._wait
        )
        self.device.reporter.step()

    def uplinks(self):
        return [sent.payload for sent in self.air.log if sent.sender is self.device_chip]

    def alarms(self):
        return [report for report in self.reports if report.alarm]

    def _store(self, _address, _counter, report):
        self.reports.append(report)
        return self.disk_works

    def _wait(self):
        """The bridge runs whenever the device's driver looks at its clock while listening."""
        listens, has_packet = self.device_chip.registers[0x01] == 0x85, self.bridge_chip.registers[0x12]
        if listens and has_packet and (reply := self.receiver.take(self._radio.receive(0))):
            self._radio.transmit(reply)
        self._waited_s += 1.2
        return self._waited_s


@pytest.fixture
def link(tmp_path):
    return Link(tmp_path)


def test_an_alarm_is_encrypted_and_acknowledged(link):
    link.device.raise_alarm()
    link.device.run(60)
    assert [(report.device, report.label, report.reason) for report in link.reports] == [
        ("pi1", "high", "asystole")
    ]
    [uplink] = link.uplinks()
    assert PI1.unseal(uplink) not in uplink
    assert b"pi1" not in uplink
    assert link.device.reporter.agenda.alarms() == []


def test_what_the_bridge_could_not_store_is_not_acknowledged(link):
    link.disk_works = False
    link.device.raise_alarm()
    link.device.run(3)
    assert len(link.device.reporter.agenda.alarms()) == 1
    link.disk_works = True
    link.device.run(3)
    assert link.device.reporter.agenda.alarms() == []


def test_every_alarm_crosses_a_lossy_link_through_power_cuts_and_no_nonce_returns(link):
    rng = random.Random(6)
    link.air.loses = lambda _: rng.random() < 0.3
    kinds = ["asystole", "vt_vf", "bradycardia", "tachycardia", "pressure_severe", "spo2_severe"]
    for kind in kinds:
        link.device.raise_alarm(kind)
        link.device.run(2)
        link.device.become(0)
        link.device.cut_power()
        link.device.run(200, step_s=5)
    link.device.run(1000, step_s=5)
    assert {report.reason for report in link.alarms()} == set(kinds)
    assert [int.from_bytes(up[5:9]) for up in link.uplinks()] == list(range(1, len(link.uplinks()) + 1))
    assert link.counts["replayed"] == 0


def test_a_device_that_lost_its_state_catches_up_without_reusing_a_nonce(link, tmp_path):
    for _ in range(3):
        link.device.raise_alarm("vt_vf")
        link.device.run(30)
    (tmp_path / "lora.json").unlink()
    link.device.cut_power()
    link.device.raise_alarm()
    link.device.run(2)
    assert (link.alarms()[-1].reason, link.counts["replayed"]) == ("asystole", 1)
    assert len({uplink[:13] for uplink in link.uplinks()}) == len(link.uplinks())


def test_a_device_without_a_bridge_keeps_to_the_duty_cycle(link):
    link.air.loses = lambda _: True
    for _ in range(170):
        link.device.raise_alarm()
        link.device.run(20, step_s=20)
    assert 30 < most_in_any(3600, [(sent.at_s, sent.airtime_s) for sent in link.air.log]) <= 36


def test_bad_packets_are_dropped_and_counted(link):
    good = PI1.seal(FRAME, 5, confirmed=False)
    for packet in (
        good,
        good,
        PI1.seal(FRAME, 4, confirmed=False),
        good + b"x",
        good[:-1],
        b"",
        PI1.seal(bytes(9), 6, confirmed=True),
        DeviceKey("pi2", KEY).seal(FRAME, 7, confirmed=True),
        DeviceKey("pi1", bytes(16)).seal(FRAME, 7, confirmed=True),
        good[:8] + b"\xff" + good[9:],
    ):
        assert link.receiver.take(Reception(packet)) is None
    assert link.counts == {
        "received": 1,
        "replayed": 2,
        "oversized": 1,
        "malformed": 3,
        "foreign": 2,
        "forged": 1,
    }


def flips(packet):
    return [(int.from_bytes(packet) ^ 1 << bit).to_bytes(len(packet)) for bit in range(8 * len(packet))]


def test_no_changed_or_random_packet_gets_in_or_moves_the_counter(link):
    rng = random.Random(7)
    good = PI1.seal(FRAME, 1, confirmed=True)
    bad = flips(good) + [good[: rng.randrange(14)] + rng.randbytes(rng.randrange(40)) for _ in range(3000)]
    assert not any(link.receiver.take(Reception(packet)) for packet in bad)
    assert (link.reports, link.counts.total()) == ([], len(bad))
    assert PI1.read_reply(good, link.receiver.take(Reception(good))) == Reply(Kind.STORED, 1)


def test_a_changed_or_recorded_reply_acknowledges_nothing():
    uplink, same_counter = (PI1.seal(FRAME, 1, confirmed=True) for _ in range(2))
    for packet in [*flips(PI1.sign_reply(uplink, Reply(Kind.STORED, 1))), uplink]:
        with pytest.raises(PacketError):
            PI1.read_reply(uplink, packet)
    with pytest.raises(PacketError, match="forged"):
        PI1.read_reply(same_counter, PI1.sign_reply(uplink, Reply(Kind.STORED, 1)))


def test_a_flood_of_replays_leaves_airtime_to_acknowledge_an_alarm(link):
    recorded = Reception(PI1.seal(FRAME, 1, confirmed=True))
    replies = [link.receiver.take(recorded) for _ in range(100)]
    assert (replies[-1], len(link.reports)) == (None, 1)
    assert link.receiver.take(Reception(PI1.seal(FRAME, 2, confirmed=True)))
