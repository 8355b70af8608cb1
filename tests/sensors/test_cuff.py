import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsegate.sensors.chunks import Pressure
from pulsegate.sensors.config import SensorsConfig, SerialCuffConfig
from pulsegate.simulators.rig import Rig
from tests.support.chunks import health, of_type, subject

LINE = b"129, 107, 095\r\n"


def listen(*lines, baud=9600):
    """The pressures, and the last word on the cuff, after it printed each (time, bytes)."""
    rig = Rig(SensorsConfig(pressure=SerialCuffConfig(baud=baud)), subject(cuff_lines=lambda: iter(lines)))
    chunks = rig.run_until(lines[-1][0] + 3)
    seen = [(read.systolic_mmhg, read.diastolic_mmhg, read.pulse_bpm) for read in of_type(chunks, Pressure)]
    return seen, health(chunks, "pressure")[-1].detail


@pytest.mark.parametrize("line", [LINE, b" 129, 107, 095\n", b"129,107,95\r", b"\0\r\n129, 107, 095\r\n\r\n"])
def test_every_framing_reads_alike_even_a_byte_at_a_time(line):
    trickle = [(1 + 0.1 * index, bytes([byte])) for index, byte in enumerate(line)]
    assert listen((1, line)) == listen(*trickle) == ([(129, 107, 95)], "")


def test_a_repeat_counts_once_and_a_new_measurement_with_equal_values_counts_again():
    assert len(listen(*((second, LINE) for second in range(1, 60)))[0]) == 1
    assert len(listen((1, LINE + LINE), (60, LINE))[0]) == 2


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"129, 107, 09", "broke off"),
        (b"107, 095\r\n", "not 'systolic, diastolic, pulse'"),
        (b"90, 080, 070\r\n", "digit is missing"),
        (b"000, 000, 000\r\n", "40 to 300"),
        (b"080, 120, 070\r\n", "above the diastolic"),
    ],
)
def test_a_bad_line_is_refused_with_a_reason_and_the_next_is_read(line, reason):
    seen, detail = listen((1, line))
    assert not seen and reason in detail
    assert listen((1, line), (5, LINE)) == ([(129, 107, 95)], "")


def test_a_severe_pressure_is_kept_although_the_cuff_found_no_pulse():
    assert listen((1, b"220, 130, 000\r\n"))[0] == [(220, 130, None)]


def test_a_wrong_baud_rate_is_named():
    seen, detail = listen((1, LINE), baud=19200)
    assert not seen and "baud" in detail


@given(st.binary(max_size=300))
def test_line_noise_never_stops_the_next_reading(noise):
    assert listen((1, noise), (4, LINE))[0][-1] == (129, 107, 95)
