"""Finds the serial port and the baud rate at which a sketch prints. It only listens."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from serial.tools.list_ports import comports

from pulsegate.common.errors import InputError
from pulsegate.common.tabular.cells import LEADS_OFF_CELL
from pulsegate.sensors.buses import SensorError
from pulsegate.sensors.config import SerialEcgConfig
from pulsegate.sensors.linux import LinuxSerial

BAUDS = (
    115200,
    9600,
    57600,
    38400,
    19200,
    230400,
    250000,
    460800,
    500000,
    921600,
    1_000_000,
    2_000_000,
    74880,
)
"""The commonest first."""
BOOT_S = 4.0
"""An Uno restarts when its port is opened."""
_LISTEN_S, _POLL_S = 0.5, 0.02
_FEWEST_LINES = 12
"""In the time of listening. A sketch that is somewhat too slow is still found, and then told so."""
_READABLE = re.compile(r"[\t -~µ°]+")
_ADVICE = "Upload the sketch in deploy/arduino."
_STABLE_NAMES = Path("/dev/serial/by-id")


def usb_ports() -> list[str]:
    """By the names that survive replugging, where there are such. A modem on the Pi's pins is left alone."""
    stable = {str(link.resolve()): str(link) for link in _STABLE_NAMES.glob("*")}
    return sorted(stable.get(port.device, port.device) for port in comports() if port.vid is not None)


def find_sketch(ports: list[str]) -> SerialEcgConfig:
    with ThreadPoolExecutor(len(ports)) as threads:
        outcomes = list(threads.map(_try_port, ports))
    found = [outcome for outcome in outcomes if isinstance(outcome, SerialEcgConfig)]
    if len(found) > 1:
        raise InputError(
            f"{' and '.join(one.port for one in found)} each print numbers. Choose with `port=`."
        )
    if not found:
        raise InputError("\n".join(map(str, outcomes)))
    return found[0]


def _try_port(name: str) -> SerialEcgConfig | str:
    """Or what is wrong with it."""
    try:
        with closing(LinuxSerial(name, BAUDS[0])) as port:
            return SerialEcgConfig(port=name, baud=_find_baud(port, name))
    except (SensorError, InputError) as error:
        return str(error)
    except OSError:
        return f"{name} stopped answering. Check its cable."


def _find_baud(port: LinuxSerial, name: str) -> int:
    """The port stays open throughout, or the board would restart for each rate."""
    booted_s = time.monotonic() + BOOT_S
    while not (data := _listen(port)) and time.monotonic() < booted_s:
        pass
    if not data:
        raise SensorError(f"{name} is silent. {_ADVICE}")
    problem = "no lines of text at any usual baud rate"
    # Twice, because the first bytes may have been a boot loader's.
    for baud in filter(port.set_baud, 2 * BAUDS):
        lines = list(filter(None, map(str.strip, _listen(port).decode(errors="replace").split("\n")[1:-1])))
        readable = [line for line in lines if _READABLE.fullmatch(line)]
        samples = [line for line in readable if re.search(r"\d", line) or LEADS_OFF_CELL.fullmatch(line)]
        if len(samples) >= max(_FEWEST_LINES, 0.8 * len(lines)):
            return baud
        if len(readable) > len(lines) / 2:
            problem = f"lines like {readable[-1][:30]!r}, and an ECG needs 80 numbers a second"
    raise SensorError(f"{name} sends {problem}. {_ADVICE}")


def _listen(port: LinuxSerial) -> bytes:
    data, end_s = b"", time.monotonic() + _LISTEN_S
    while time.monotonic() < end_s:
        time.sleep(_POLL_S)
        data += port.read()
    return data
