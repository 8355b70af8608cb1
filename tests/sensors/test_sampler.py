"""The real sampler process, on emulated chips and pseudo-terminals."""

import os
import pty
import signal
import subprocess
import sys
import threading
import time
import tty
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import Distance, Fault, Pressure, SensorHealth, Tick, Waveform
from pulsegate.sensors.config import Ad8232Config, AdcConfig, SensorsConfig, SerialCuffConfig, SerialEcgConfig
from pulsegate.sensors.sampler import open_source
from pulsegate.sensors.typed_pressure import daemon_is_running, send_pressure
from pulsegate.simulators.board import EmulatedBoard
from pulsegate.simulators.rig import ALL_SENSORS
from tests.support.chunks import health, laid_out, of_type

emulated = partial(open_source, ALL_SENSORS, open_board=EmulatedBoard)


def until(chunks, wanted):
    """The chunks up to the first that is wanted."""
    seen = []
    for chunk in chunks:
        seen.append(chunk)
        assert not isinstance(chunk, Tick) or chunk.time_s < 90, of_type(seen, SensorHealth)
        if wanted(chunk):
            return seen
    raise AssertionError("The source ended")


def waveform(kind):
    return lambda chunk: isinstance(chunk, Waveform) and chunk.kind == kind


def state(sensor, wanted):
    return lambda chunk: isinstance(chunk, SensorHealth) and (chunk.sensor, chunk.state) == (sensor, wanted)


def test_it_samples_in_a_light_process_that_ends_with_the_source():
    with closing(emulated()) as source:
        chunks = iter(source)
        seen = until(chunks, waveform("ppg")) + until(chunks, waveform("ecg"))
        assert of_type(seen, Distance) and "priority" in health(seen, "sampler")[0].detail
        if sys.platform == "linux":
            assert "numpy" not in Path(f"/proc/{source.pid}/maps").read_text()
        threading.Thread(target=source.close).start()
        assert not any(map(state("sampler", "failed"), list(chunks)))
    with pytest.raises(ProcessLookupError):
        os.kill(source.pid, 0)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_hung_sampler_is_replaced_and_the_gap_is_counted(blow):
    with closing(emulated()) as source:
        chunks = iter(source)
        seen, first_pid = until(chunks, waveform("ecg")), source.pid
        os.kill(first_pid, blow)
        for wanted in (
            state("sampler", "failed"),
            state("sampler", "ok"),
            waveform("ecg"),
            state("ecg", "ok"),
        ):
            seen += until(chunks, wanted)
        assert source.pid != first_pid
    faults = laid_out(seen, "ecg")[2]
    gaps = (faults[(faults == Fault.NONE).argmax() :] == Fault.GAP).sum()
    assert health(seen, "ecg")[-1].missed_samples >= gaps > 10


def test_a_stalled_daemon_finds_its_samples_waiting():
    with closing(emulated()) as source:
        chunks = iter(source)
        stalled_s = until(chunks, waveform("ecg"))[-1].end_s
        time.sleep(2)
        seen = until(chunks, lambda chunk: isinstance(chunk, Tick) and chunk.time_s > stalled_s + 1.2)
    assert any(chunk.start_s < stalled_s + 0.7 for chunk in filter(waveform("ecg"), seen))
    assert not any(map(state("sampler", "failed"), seen))


def test_a_set_up_fault_is_one_error_and_never_a_simulator():
    with pytest.raises(InputError, match=r"/dev/spidev99\.0 does not exist"):
        open_source(SensorsConfig(adc=AdcConfig(spi_bus=99), ecg=Ad8232Config()))
    with pytest.raises(InputError, match="names no sensor"):
        open_source(SensorsConfig())


@contextmanager
def plugged_in(port, line):
    """A device that prints `line` 200 times a second."""
    far, near = pty.openpty()
    tty.setraw(near)
    os.set_blocking(far, False)
    port.symlink_to(os.ttyname(near))
    unplugged = threading.Event()

    def keep_printing():
        started_s, printed = time.monotonic(), 0
        while not unplugged.wait(0.01):
            due = int((time.monotonic() - started_s) * 200)
            with suppress(BlockingIOError):
                os.write(far, line * (due - printed))
            printed = due

    printer = threading.Thread(target=keep_printing)
    printer.start()
    try:
        yield
    finally:
        unplugged.set()
        printer.join()
        port.unlink()
        os.close(far)
        os.close(near)


def test_an_arduino_may_come_late_go_and_return_while_the_cuff_goes_on(tmp_path):
    arduino, cuff = tmp_path / "arduino", tmp_path / "cuff"
    config = SensorsConfig(ecg=SerialEcgConfig(port=str(arduino)), pressure=SerialCuffConfig(port=str(cuff)))
    with plugged_in(cuff, b"120, 080, 060\r\n"), closing(open_source(config)) as source:
        chunks = iter(source)
        seen = until(chunks, state("ecg", "failed"))
        assert "Plug it in" in seen[-1].detail
        for count in (300, 400):
            with plugged_in(arduino, b"%d\r\n" % count):
                seen += until(chunks, state("ecg", "ok"))
                seen += until(
                    chunks, lambda chunk, count=count: waveform("ecg")(chunk) and count in chunk.samples
                )
            seen += until(chunks, state("ecg", "failed"))
    assert 120 in [pressure.systolic_mmhg for pressure in of_type(seen, Pressure)]
    assert all(told.state == "ok" for told in health(seen, "pressure"))


def test_a_typed_pressure_reaches_only_a_running_daemon(tmp_path):
    with closing(emulated(tmp_path)) as source:
        emulated(tmp_path).close()
        send_pressure(tmp_path, 185, 95.5)
        typed = until(source, lambda chunk: isinstance(chunk, Pressure))[-1]
    assert (typed.systolic_mmhg, typed.diastolic_mmhg, typed.origin) == (185, 95.5, "typed")
    assert not daemon_is_running(tmp_path) and not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="No daemon is running"):
        send_pressure(tmp_path, 120, 80)


DAEMON = """
import os, sys
from pathlib import Path
from pulsegate.sensors.sampler import open_source
from pulsegate.simulators.board import EmulatedBoard
from pulsegate.sensors.config import *
config = SensorsConfig(ecg=Ad8232Config(), ultrasonic=UltrasonicConfig())
source = open_source(config, Path(sys.argv[1]), EmulatedBoard)
for chunk in source:
    if hasattr(chunk, "samples"):
        os.kill(os.getpid(), 9)
"""


def test_it_writes_only_to_its_state_folder_and_dies_with_a_killed_daemon(tmp_path):
    home = tmp_path / "home"
    home.mkdir(mode=0o555)
    # This returns only once the sampler, which shares the daemon's standard error, has ended too.
    ended = subprocess.run(
        [sys.executable, "-c", DAEMON, tmp_path / "state"],
        cwd=home,
        env=os.environ | {"HOME": str(home), "TMPDIR": str(home)},
        capture_output=True,
    )
    assert (ended.returncode, ended.stderr) == (-signal.SIGKILL, b"")
    assert not list(home.iterdir()) and not daemon_is_running(tmp_path / "state")
