"""One contract for the point-to-point radios."""

import random
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from pulsegate.gateway.lora.config import RadioConfig
from pulsegate.gateway.lora.drivers import make_transceiver
from pulsegate.gateway.lora.radios.base import RadioContext, RadioError, Reception
from pulsegate.simulators.radios.air import RSSI_DBM, SNR_DB, Air
from pulsegate.simulators.radios.rylr import EmulatedRylr
from pulsegate.simulators.radios.sx1276 import EmulatedSx1276
from tests.support.lora import board_with

each_radio = pytest.mark.parametrize("radio", ["sx1276", "rylr896", "rylr998"])


@pytest.fixture
def air():
    return Air()


@pytest.fixture
def station(air):
    def open_station(radio, region="EU868", **settings):
        chip = EmulatedSx1276(air) if radio == "sx1276" else stack.enter_context(EmulatedRylr(air, radio))
        config = RadioConfig(radio=radio, region=region, port=getattr(chip, "port", ""), **settings)
        driver = stack.enter_context(closing(make_transceiver(config, board_with(chip), RadioContext())))
        driver.open()
        return SimpleNamespace(chip=chip, driver=driver, config=config)

    with ExitStack() as stack:
        yield open_station


@each_radio
@pytest.mark.parametrize(("region", "khz", "width"), [("EU868", 868100, 125), ("US915", 915000, 500)])
def test_packets_cross_both_ways_in_the_airtime_that_is_booked(station, air, radio, region, khz, width):
    rng = random.Random(4)
    one, other = station(radio, region), station(radio, region)
    for length in (1, 17, 30, 100, 150, 170, 30, 31):
        packet = rng.randbytes(length)
        one.driver.transmit(packet)
        assert other.driver.receive(30) == Reception(packet, RSSI_DBM, SNR_DB)
        assert air.log[-1].airtime_s == pytest.approx(one.config.packet_airtime_s(length))
        one, other = other, one
    assert (air.log[0].tuning.frequency_khz, air.log[0].tuning.bandwidth_khz) == (khz, width)
    assert one.driver.receive(0) is None


@each_radio
def test_a_restart_is_noticed_and_opening_again_mends_it(station, radio):
    one, other = station(radio), station(radio)
    one.chip.reset()
    with pytest.raises(RadioError, match="power supply"):
        one.driver.transmit(b"lost")
    one.driver.close()
    one.driver.open()
    one.driver.transmit(b"heard")
    assert other.driver.receive(30).packet == b"heard"


def test_the_sx1276_is_set_up_as_its_datasheet_says(station):
    registers = station("sx1276", spreading_factor=12).chip.registers
    assert registers[0x06:0x0A].hex() == "d906668c"
    assert [registers[address] for address in (0x01, 0x1D, 0x1E, 0x26, 0x39)] == [
        0x85,
        0x72,
        0xC4,
        0x0C,
        0x12,
    ]


def test_an_sx1276_crc_error_yields_no_bytes(station):
    one, other = station("sx1276"), station("sx1276")
    other.chip.damages_next_packet = True
    one.driver.transmit(b"hello")
    assert other.driver.receive(0) == Reception(b"")
    assert other.driver.receive(0) is None


@pytest.mark.parametrize("level", [0x00, 0xFF])
def test_a_missing_sx1276_is_named(level):
    nothing = SimpleNamespace(transfer=lambda data: bytes([level] * len(data)), close=lambda: None)
    driver = make_transceiver(
        RadioConfig(radio="sx1276", region="EU868"), board_with(nothing), RadioContext()
    )
    with pytest.raises(RadioError, match="no SX1276 on SPI0 CE1"):
        driver.open()


def test_the_reset_pin_is_pulsed_and_released(air):
    levels = []
    pin = SimpleNamespace(write=levels.append, close=lambda: levels.append("closed"))
    board = board_with(EmulatedSx1276(air))
    board.gpio = lambda: SimpleNamespace(
        output=lambda number, high=False: levels.append((number, high)) or pin
    )
    config = RadioConfig(radio="sx1276", region="EU868", reset_pin=25)
    with closing(make_transceiver(config, board, RadioContext())) as driver:
        driver.open()
    assert levels == [(25, False), True, "closed"]


def test_a_packet_that_arrives_during_a_command_is_kept(station):
    one = station("rylr998")
    one.chip.garble = lambda line: b"+RCV=0,4,aGk=,-47,12\r\n+ERR=12\r\n" + line
    one.driver.probe()
    assert [one.driver.receive(0) for _ in range(3)] == [Reception(b"hi", -47, 12), Reception(b""), None]


def test_the_rylr_reads_on_after_any_line(station):
    rng = random.Random(5)
    one = station("rylr998")
    pieces = [
        "+RCV=",
        "+RCV=0,",
        "4",
        "999",
        ",",
        ",",
        "-47",
        "aGk=",
        "+OK",
        "+ERR=",
        "\xff\0",
        "\r",
        "9" * 700,
    ]
    for _ in range(300):
        one.chip.say("".join(rng.choices(pieces, k=rng.randrange(1, 7))), "+RCV=0,4,ZW5k,-1,1")
        while (heard := one.driver.receive(30)).packet != b"end":
            assert heard.packet in (b"", b"hi")


def test_a_probe_finds_an_rylr_whose_restart_went_unheard(station):
    one = station("rylr998")
    one.chip.garble = lambda line: b"" if b"READY" in line else line
    one.chip.reset()
    with pytest.raises(RadioError, match="lost its settings"):
        one.driver.probe()
