import re
from pathlib import Path

import pytest

from pulsegate.common.errors import InputError
from pulsegate.common.toml import read_toml
from pulsegate.gateway.config import Config
from pulsegate.gateway.lora.airtime import Modulation
from pulsegate.gateway.lora.bridge import BridgeConfig
from pulsegate.gateway.lora.config import LoraConfig, read_key
from tests.support.lora import KEY


@pytest.mark.parametrize(("factor", "ms"), [(7, 61.696), (9, 205.824), (10, 370.688), (12, 1482.752)])
def test_airtime_of_24_bytes(factor, ms):
    assert 1000 * Modulation(factor).airtime_s(24) == pytest.approx(ms)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('radio="sx1276"', "region"),
        ('radio="sx1276"; region="EU868"; frequency_mhz=915', "not inside a band of EU868"),
        ('radio="sx1276"; region="EU868"; frequency_mhz=868100000', "not inside"),
        ('radio="sx1276"; region="EU868"; frequency_mhz=868.6', "not inside"),
        ('radio="sx1276"; region="EU868"; frequency_mhz=864; spreading_factor=12', "reserve for alarms"),
        ('radio="rylr998"; region="EU868"; spreading_factor=10', "goes up to 9"),
        ('radio="wio-e5"; region="US915"; spreading_factor=11', "goes up to 10"),
        ('radio="wio-e5"; region="EU868"; frequency_mhz=868.1', "picks its own"),
        ('radio="rak3172"; region="EU868"; dev_eui="1234"', "dev_eui must be"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(tmp_path, settings, cause):
    (path := tmp_path / "lora.toml").write_text(f'key_file="k"\n{settings}'.replace("; ", "\n"))
    with pytest.raises(InputError, match=cause):
        read_toml(path, LoraConfig)


@pytest.mark.parametrize(
    "text",
    [
        KEY.hex(),
        f"\ufeff{KEY.hex().upper()}\r\n\r\n",
        KEY.hex(" "),
        KEY.hex(":"),
        "{ " + ", ".join(f"0x{byte:02X}" for byte in KEY) + " }",
    ],
)
def test_a_key_is_read_as_consoles_show_it(tmp_path, text):
    (path := tmp_path / "key").write_text(text)
    assert read_key(path) == KEY


def test_errors_about_a_key_do_not_show_it(tmp_path):
    (path := tmp_path / "key").write_text(KEY.hex()[:-1])
    for wrong in (path, tmp_path / KEY.hex()):
        with pytest.raises(InputError, match="key") as error:
            read_key(wrong)
        assert KEY.hex()[:8] not in str(error.value)


def test_the_manuals_configs_load(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/messages/lora.md").read_text()
    radios = []
    for text in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL):
        (path := tmp_path / "example.toml").write_text(text)
        section = read_toml(path, Config).lora if "[lora]" in text else read_toml(path, BridgeConfig).radio
        radios.append(section.radio)
    assert radios == ["rylr998", "rylr998", "rak3172"]
