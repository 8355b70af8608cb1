from contextlib import closing

import pytest

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import Pressure
from pulsegate.sensors.typed_pressure import TypedPressures, parse_pressure
from tests.support.command import finished


@pytest.mark.parametrize(
    "text", ["120/80", " 120 / 80 ", "120 80", "120/80 mmHg", "120 over 80", "120.0\\080"]
)
def test_a_pressure_as_people_type_it(text):
    assert parse_pressure(text) == (120, 80)


@pytest.mark.parametrize(
    ("text", "reason"),
    [("80/120", "comes first"), ("12/8", "40 to 300 mmHg"), ("120", "such as 120/80"), ("nan/80", "such as")],
)
def test_an_impossible_pressure_is_refused(text, reason):
    with pytest.raises(InputError, match=reason):
        parse_pressure(text)


def test_the_command_finds_the_daemon_through_its_config(tmp_path):
    (tmp_path / "gateway.toml").write_text('device = "a"\nstate_dir = "state"\n')
    arguments = ("pressure", "150", "/", "95", "--config", tmp_path / "gateway.toml")
    status, output = finished(tmp_path, *arguments)
    assert status == 2 and "No daemon is running" in output
    with closing(TypedPressures(tmp_path / "state")) as typed:
        (tmp_path / "state/pressure.fifo").write_bytes(b"\xff junk\n")
        assert finished(tmp_path, *arguments)[0] == 0
        assert typed.read(7.0) == [Pressure(7.0, 150, 95, origin="typed")] and typed.read(8.0) == []
