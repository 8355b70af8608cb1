"""The emulators against the datasheets' own bytes, with no driver involved."""

from itertools import pairwise

import pytest

from pulsegate.simulators.board import VirtualClock
from pulsegate.simulators.chips.adc import Ads1115Chip, Mcp3x08Chip
from pulsegate.simulators.chips.hcsr04 import HcSr04Chip
from pulsegate.simulators.chips.max30102 import Max30102Chip


def mcp(bits, speed_hz=1_000_000):
    chip = Mcp3x08Chip(bits, {0: lambda _: 1.65, 5: lambda _: 2.75}, VirtualClock())
    chip.speed_hz = speed_hz
    return chip


@pytest.mark.parametrize(
    ("bits", "sent", "answer"),
    [(10, "018000", "fffa00"), (10, "01d000", "fffb55"), (12, "060000", "ffe800"), (12, "074000", "ffed55")],
)
def test_mcp_answers(bits, sent, answer):
    assert mcp(bits).transfer(bytes.fromhex(sent)).hex() == answer


def test_mcp_converts_once_a_frame_and_garbles_when_clocked_too_fast():
    assert mcp(10).transfer(bytes.fromhex("01d000" * 2)).hex() == "fffb55558000"
    assert mcp(10, 2_000_000).transfer(bytes.fromhex("01d000")).hex() != "fffb55"


def test_ads1115_keeps_the_old_channel_until_a_conversion_ends():
    clock = VirtualClock()
    chip = Ads1115Chip({0: lambda _: 1.65, 1: lambda _: 2.0}, clock)
    chip.write(1, bytes.fromhex("42a0"))
    clock.sleep(0.005)
    assert chip.read(0, 2).hex() == "3390"
    chip.write(1, bytes.fromhex("52a0"))
    assert chip.read(0, 2).hex() == "3390"
    clock.sleep(0.01)
    assert int.from_bytes(chip.read(0, 2)) == 16000


def test_max30102_fifo_looks_empty_when_full_and_counts_what_it_lost():
    clock = VirtualClock()
    chip = Max30102Chip(lambda _: (123456.5, 200000.5), clock, clock_error=0)
    for register, value in ((0x0A, "27"), (0x0C, "2424"), (0x09, "03")):
        chip.write(register, bytes.fromhex(value))
    clock.sleep(0.355)
    assert list(chip.read(4, 3)) == [0, 3, 0]
    assert chip.read(7, 6).hex() == "fde240ff0d40"
    assert list(chip.read(4, 3)) == [0, 0, 1]
    with pytest.raises(ValueError, match="32 bytes"):
        chip.read(7, 36)


@pytest.mark.parametrize(("trigger_s", "echo_us"), [(5e-6, []), (11e-6, [5822])])
def test_hcsr04_needs_a_10_us_trigger(trigger_s, echo_us):
    clock = VirtualClock()
    chip = HcSr04Chip(lambda _: 1.0, clock)
    chip.write(True)
    clock.sleep(trigger_s)
    chip.write(False)
    clock.sleep(0.05)
    edges = chip.edges()
    assert [(fall.time_ns - rise.time_ns) // 1000 for rise, fall in pairwise(edges)] == echo_us
