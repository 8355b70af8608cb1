import re
from pathlib import Path

import pytest

from pulsegate.common.errors import InputError
from pulsegate.gateway.config import load_config

HEAD = 'device = "bed-1"\n'
ECG = "[sensors.ecg]\ntype = 'ad8232'\n"
LORA = "[lora]\nregion = 'EU868'\nkey_file = 'key'\n"
MQTT = '[mqtt]\nurl = "mqtts://me@broker.example"\n'


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "gateway.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path / "gateway.toml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'device' is missing"),
        ('devcie = "a"', "unknown key 'devcie'. Did you mean 'device'?"),
        ('device = "bed 1"', "bad device name 'bed 1'"),
        ('device = "bed/#"', "bad device name"),
        ('device = "bed\\n"', "bad device name"),
        ("version = 2\nnews = 1", "'version' cannot be 2. Use 1"),
        (HEAD + "[MQTT]", "Did you mean 'mqtt'?"),
        (HEAD + MQTT + "pasword_file = 'x'", "'mqtt.pasword_file'. Did you mean 'password_file'?"),
        (HEAD + MQTT + "state_dir = 'x'", "'mqtt.state_dir'. It belongs at the top"),
        (HEAD + "max_age_days = 3", "It belongs under [journal]"),
        (HEAD + "[journal]\nxyz = 1", "The keys here are: max_megabytes, max_age_days"),
        (
            HEAD + "[journal]\nmax_age_days = '3'",
            "'journal.max_age_days': Expected a number, got text in quotes",
        ),
        (HEAD + "[journal]\nmax_age_days = nan", "'journal.max_age_days': Expected a number > 0"),
        (HEAD + MQTT + "protocol = 5", "'mqtt.protocol': Expected text in quotes, got a whole number. Use"),
        (HEAD + MQTT + "ca_file = 5", "'mqtt.ca_file': Expected a path in quotes"),
        (HEAD + "[mqtt]\nurl = 'localhost'", "'mqtt': bad broker URL"),
        (HEAD + "[sensors.adc]\nchip = 'MCP3208'", "Did you mean 'mcp3208'?"),
        (HEAD + "[sensors.ecg]\nchannel = 0", "'sensors.ecg.type' is missing. Use 'ad8232' or 'serial'"),
        (HEAD + "[sensors.ecg]\ntype = 'ad8323'", "'sensors.ecg.type' cannot be 'ad8323'"),
        (HEAD + "[sensors.ecg]\ntype = 'ad8232'\nbaud = 9600", "does not go with the type"),
        (HEAD + "[sensors.ecg]\ntype = 'ad8232'\n[indicator]\nled_pin = 17", "pin 17 is used twice"),
        (
            HEAD + ECG + "leads_off_pins = [11, 13]",
            "pin 11 is part of /dev/spidev0.0. Give pins by BCM number",
        ),
        (
            HEAD + "[sensors.pulse]\ntype = 'max30102'\n[indicator]\nled_pin = 3",
            "pin 3 is part of /dev/i2c-1",
        ),
        (HEAD + LORA + "radio = 'rylr998'\n[indicator]\nled_pin = 15", "pin 15 is part of /dev/serial0"),
        (
            HEAD + ECG + LORA + "radio = 'sx1276'\nspi_device = 0",
            "radio and a sensor both use /dev/spidev0.0",
        ),
        ("device = bed-1", 'Invalid value (at line 1, column 10). Write text in "straight quotes"'),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("a = " + "9" * 5000, "not valid TOML"),
        (HEAD.encode("utf-16"), "Save it as UTF-8"),
        (b"#" * 2**21, "larger than 1 MiB"),
        ("a" + ".a" * 20_000 + " = 1", "more than 16 dotted parts"),
        ("[a" + '."a=,"' * 8000 + "]", "more than 16 dotted parts"),
        ("".join(f"[a{number}.b.c]\n" for number in range(20_000)), "more than 30000 tables"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


def test_dots_in_texts_and_comments_are_no_keys(load):
    name = "a." * 30 + "a"
    assert load(f'# {name}\ndevice = "{name}" # it\'s {name}\n').device == name


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load((HEAD + MQTT).replace("\n", "\r\n").encode("utf-8-sig")) == load(HEAD + MQTT)


def test_paths_lie_beside_the_file_unless_systemd_provides_them(load, tmp_path, monkeypatch):
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/password").touch()
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "credentials"))
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/pulsegate")
    config = load(HEAD + MQTT + "password_file = 'password'\nca_file = 'ca.crt'\ncert_file = '~/me.crt'")
    assert config.mqtt.password_file == tmp_path / "credentials/password"
    assert (config.mqtt.ca_file, config.mqtt.cert_file) == (tmp_path / "ca.crt", Path.home() / "me.crt")
    assert config.state_dir == Path("/var/lib/pulsegate")


def test_the_example_in_the_manual_loads(load):
    manual = (Path(__file__).parents[2] / "docs/device/configuration.md").read_text()
    assert load(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]).sensors.ecg
