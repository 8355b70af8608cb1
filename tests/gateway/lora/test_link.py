import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from pulsegate.common.errors import InputError
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.link import LoraLink
from pulsegate.gateway.lora.planner import Mqtt
from pulsegate.gateway.protocol.status import Status
from pulsegate.sensors.linux import LinuxBoard
from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.sx1276 import EmulatedSx1276
from tests.support.lora import alarm, board_with, write_key
from tests.support.mosquitto import wait_until

DAEMON = SimpleNamespace(device="pi1", origin="live", lag_s=0)
STATUS = Status(device="pi1", state="online", stream="s", source="live")


def link_on(board, folder):
    config = LoraConfig(radio="sx1276", region="EU868", key_file=folder / "lora.key")
    return closing(LoraLink(config, folder, board, Mqtt()))


def test_a_missing_key_stops_the_start_and_a_missing_radio_is_only_reported(tmp_path):
    board = LinuxBoard(devices=tmp_path)
    with link_on(board, tmp_path) as link, pytest.raises(InputError, match="LoRa key"):
        link.start(DAEMON)
    write_key(tmp_path)
    with link_on(board, tmp_path) as link:
        link.start(DAEMON)
        assert "raspi-config" in wait_until(lambda: link.report(STATUS).problems.get("lora"))


def test_the_link_outlives_a_fault_in_a_library_and_puts_the_radio_to_sleep_at_the_end(tmp_path, caplog):
    write_key(tmp_path)
    air = Air()
    chip = EmulatedSx1276(air)

    def fail_once(_data):
        del chip.transfer
        raise SystemError("in the SPI library")

    chip.transfer = fail_once
    with link_on(board_with(chip), tmp_path) as link:
        link.start(DAEMON)
        link.on_events([SimpleNamespace(body=alarm())])
        wait_until(lambda: air.log)
    wait_until(lambda: "lora" not in [thread.name for thread in threading.enumerate()])
    assert link.report(STATUS).lora["radio_errors"] == 1
    assert "in the SPI library" in caplog.text
    assert chip.registers[0x01] == 0x80
