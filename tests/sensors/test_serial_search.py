from itertools import count

import pytest

from pulsegate.common.errors import InputError
from pulsegate.sensors import serial_search
from pulsegate.sensors.serial_search import find_sketch
from tests.support.arduino import Arduino


def printing(line, rate_hz=200, from_s=0):
    return ((from_s + number / rate_hz, line) for number in count())


@pytest.mark.parametrize(("line", "baud"), [(b"512\r\n", 115200), (b"!\r\n", 9600), (b">ecg:512\n", 57600)])
def test_the_baud_rate_is_found_after_the_board_has_booted(line, baud):
    with Arduino(printing(line, from_s=1.5), baud) as board:
        assert find_sketch([board.port]).baud == baud


def test_of_several_ports_the_one_with_numbers_is_taken_and_two_are_never_guessed_between():
    with Arduino(iter(())) as silent, Arduino(printing(b"1\n")) as one, Arduino(printing(b"2\n")) as other:
        assert find_sketch([silent.port, "/dev/absent", one.port]).port == one.port
        with pytest.raises(InputError, match="each print numbers"):
            find_sketch([one.port, other.port])


@pytest.mark.parametrize(
    ("lines", "advice"),
    [(iter(()), "is silent"), (printing(b"hello\n"), "'hello'"), (printing(b"\xaa\x02"), "no lines of text")],
)
def test_a_port_without_an_ecg_is_explained(monkeypatch, lines, advice):
    monkeypatch.setattr(serial_search, "BAUDS", (115200, 9600))
    with Arduino(lines) as board, pytest.raises(InputError, match=advice):
        find_sketch([board.port])
