import math
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pulsegate.sensors.chunks import Fault, Waveform
from pulsegate.sensors.config import SensorsConfig, SerialEcgConfig
from pulsegate.sensors.text.lines import LineReader
from pulsegate.simulators.chips.serial import SerialDevice, arduino_lines
from pulsegate.simulators.rig import Rig
from tests.support.chunks import health, laid_out, of_type

SKETCH = Path(__file__).parents[2] / "deploy/arduino/pulsegate_ecg/pulsegate_ecg.ino"
AVR_CORE = Path("/usr/share/arduino/hardware/arduino/avr")


def sine_v(time_s):
    return 1.65 + math.sin(math.tau * time_s)


def printing(volts=sine_v, leads_off=lambda _: False, **options):
    return arduino_lines(volts, leads_off, **options)


def rig_for(lines, device_baud=115200, **config):
    rig = Rig(SensorsConfig(ecg=SerialEcgConfig(port="arduino", **config)))
    rig.board.ports["arduino"] = SerialDevice(lines, device_baud, rig.clock)
    return rig


def timing_error_s(times_s, counts):
    """How far the sine's upward crossings lie from whole seconds."""
    rising = np.flatnonzero((counts[:-1] < 337) & (counts[1:] >= 337))
    return np.abs((times_s[rising] + 0.5) % 1 - 0.5)


@pytest.mark.parametrize("rate_hz", [97, 192, 248.7, 251.3, 1000])
def test_any_pace_arrives_at_250_hz_without_drift(rate_hz):
    times_s, counts, faults = laid_out(rig_for(printing(rate_hz=rate_hz)).run_until(60), "ecg")
    assert not faults[250:].any() and times_s[-1] > 59.7
    assert timing_error_s(times_s, counts).max() < 0.02


def test_usb_batching_does_not_shake_the_samples():
    batched = ((math.ceil(time_s / 0.064) * 0.064, line) for time_s, line in printing())
    times_s, counts, faults = laid_out(rig_for(batched).run_until(60), "ecg")
    assert not faults[250:].any() and np.ptp(timing_error_s(times_s, counts)[5:]) < 0.013


def test_a_stalled_reader_loses_nothing():
    rig = rig_for(printing())
    chunks = rig.run_until(5)
    rig.clock.sleep(2)
    times_s, counts, faults = laid_out(chunks + rig.run_until(10), "ecg")
    assert not faults[250:].any() and timing_error_s(times_s, counts).max() < 0.02


def test_lines_that_were_lost_leave_a_gap_and_shift_nothing():
    lossy = ((time_s, line) for time_s, line in printing() if not 5.2 < time_s < 5.7)
    times_s, counts, faults = laid_out(rig_for(lossy).run_until(15), "ecg")
    assert faults[round(5.5 * 250)] == Fault.GAP and not faults[7 * 250 :].any()
    assert timing_error_s(times_s, counts).max() < 0.02


def test_leads_off_a_rail_and_a_garbled_line_are_each_flagged():
    lines = printing(lambda time_s: 3.29 if 6 < time_s < 8 else sine_v(time_s), lambda time_s: 2 < time_s < 4)
    lines = ((time_s, b"5\xff2\r\n" if 10 < time_s < 10.004 else line) for time_s, line in lines)
    _, _, faults = laid_out(rig_for(lines).run_until(12), "ecg")
    assert list(faults[[750, 1250, 1750, 2250]]) == [Fault.LEADS_OFF, 0, Fault.SATURATED, 0]
    assert 1 <= (faults[2250:] == Fault.GAP).sum() <= 3


FORMS = {
    "millis first": "{ms},{x}",
    "micros last": "{x}\t{ms}000",
    "a counter and seconds": "{n} {s:.3f} {x}",
    "a colon": "{ms}:{x}",
    "teleplot": ">bpm:71\r\n>ecg:{x}",
    "teleplot with stamps": ">ecg:{ms}:{x}",
    "the plotter": "Top:1023,ECG:{x},Bottom:0",
    "the plotter without labels": "0 1023 {x}",
    "a label": "AD8232 value: {x}",
    "a label in a cell": "ECG,{x}",
    "a pulse before it": "ppg={other}, ecg={x}",
    "a rate before it": "71,{x}",
    "esp-idf": "I ({ms}) ECG: {x}",
    "json": '{{"t":{ms},"ecg":{x}}}',
    "floats": "{x}.00",
}


def in_form(form, lines):
    yield 0, b"rst:0x1 (POWERON_RESET),boot:0x13\r\nload:0x3fff0018,len:4\r\n\xff\x00Ready\r\n"
    for n, (time_s, line) in enumerate(lines):
        values = {"n": n % 16, "s": time_s, "ms": round(1000 * time_s) + 900, "other": n * 37 % 900}
        yield time_s, line if line[:1] == b"!" else form.format(x=int(line), **values).encode() + b"\r\n"
        if n % 200 == 7:
            yield time_s, b"Battery: 81\r\n"


@pytest.mark.parametrize("name", FORMS)
def test_any_form_of_line_gives_the_same_samples(name):
    lines = printing(leads_off=lambda time_s: time_s < 1 or 12 < time_s < 14)
    times_s, counts, faults = laid_out(rig_for(in_form(FORMS[name], lines)).run_until(15), "ecg")
    worn = slice(3 * 250, 12 * 250 - 10)
    assert not faults[worn].any() and faults[13 * 250] == Fault.LEADS_OFF
    assert counts[worn] == pytest.approx([sine_v(time_s) * 1024 / 5 for time_s in times_s[worn]], abs=40)


def test_a_column_can_be_chosen_and_labelled_leads_off_pins_count():
    chosen = rig_for(in_form("{other},{x}", printing()), column=2).run_until(5)
    assert timing_error_s(*laid_out(chosen, "ecg")[:2]).max() < 0.02
    lines = ((at_s, b"ecg:%d,lo+:%d\n" % (int(line), 3 < at_s < 4)) for at_s, line in printing())
    assert list(laid_out(rig_for(lines).run_until(6), "ecg")[2][[625, 875, 1250]]) == [0, Fault.LEADS_OFF, 0]


@pytest.mark.parametrize(
    ("bits", "reference_v"), [(10, 5), (10, 3.3), (12, 3.3), (12, 5), (14, 5), (16, 3.3)]
)
def test_the_bit_depth_is_found_also_after_a_start_on_the_rail(bits, reference_v):
    def volts(time_s):
        return 3.29 if time_s < 2 or 8 < time_s < 10 else 1.65 + 0.15 * math.sin(7 * time_s)

    chunks = rig_for(printing(volts, bits=bits, reference_v=reference_v)).run_until(12)
    assert list(laid_out(chunks, "ecg")[2][[1500, 2250, 2875]]) == [0, Fault.SATURATED, 0]
    assert f"{bits}-bit counts of {reference_v} V" in health(chunks, "ecg")[-1].detail


@pytest.mark.parametrize(
    ("printed", "words"), [(lambda volts: volts, "volts"), (lambda volts: 300 * (volts - 1.65), "any size")]
)
def test_volts_and_filtered_values_are_read_too(printed, words):
    lines = ((time_s, b"%.3f\n" % printed(sine_v(time_s))) for time_s, _ in printing())
    chunks = rig_for(lines).run_until(10)
    assert not laid_out(chunks, "ecg")[2][500:].any() and words in health(chunks, "ecg")[-1].detail


def test_a_bit_depth_that_is_set_wrongly_is_named():
    chunks = rig_for(printing(bits=12, reference_v=3.3), adc_bits=10).run_until(5)
    assert "Remove adc_bits" in health(chunks, "ecg")[-1].detail


@pytest.mark.parametrize(
    ("lines", "device_baud", "advice"),
    [
        (printing(), 9600, "115200 baud"),
        (printing(rate_hz=50), 115200, "50 samples a second"),
        (((time_s, b"IR=" + line) for time_s, line in printing()), 115200, "IR="),
        (((math.ceil(time_s * 2) / 2, line) for time_s, line in printing()), 115200, "bursts"),
        (iter(()), 115200, "silent"),
    ],
)
def test_a_wrong_set_up_is_explained(lines, device_baud, advice):
    chunks = rig_for(lines, device_baud).run_until(20)
    assert all(told.state == "failed" and advice in told.detail for told in health(chunks, "ecg")[1:])
    assert health(chunks, "ecg")[-1].state == "failed"
    assert all(waveform.faults is not None for waveform in of_type(chunks, Waveform))


FAKE_ARDUINO = """
#include <algorithm>
#include <cassert>
#include <cstdint>
#include <iostream>
enum { A0 = 14, INPUT = 0, INPUT_PULLUP = 2, HIGH = 1 };
uint64_t nowUs = 0;
uint32_t micros() { return uint32_t(nowUs - 2500000); }  // Wraps after 2.5 s.
bool isIn(int pin, std::initializer_list<int> pins) { return std::count(pins.begin(), pins.end(), pin); }
void pinMode(int pin, int) { assert(isIn(pin, {FREE_PINS})); }
int digitalRead(int) { return nowUs >= 4000000 && nowUs < 5000000; }
int analogRead(int pin) { assert(isIn(pin, {ADC_PINS})); nowUs += 112; return nowUs / 10000; }
struct {
  void begin(long) {}
  template <class T> void println(T value) { std::cout << nowUs << " " << value << "\\n"; }
} Serial;
#include SKETCH
int main() {
  for (setup(); nowUs < 8000000; nowUs += 4) {
    if (nowUs == 7000000 - 4) nowUs += 40000;
    loop();
  }
}
"""
BOARDS = {
    "Uno": "-DADC_PINS=14,15,16,17 -DFREE_PINS=2,3,4,5,6,7,8,9,10,11,12",
    "ESP32": "-DESP32 -DCONFIG_IDF_TARGET_ESP32 -DADC_PINS=32,33,34,35,36,39 -DFREE_PINS=25,26,27,32,33",
    "ESP32-S3": "-DESP32 -DADC_PINS=1,2,3,4,5,6,7,8,9,10 -DFREE_PINS=1,2,4,5,6,7,8,9,10",
    "ESP32-C3": "-DESP32 -DADC_PINS=0,1,2,3,4 -DFREE_PINS=0,1,3,4,5,6,7,10",
}


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
@pytest.mark.parametrize("board", BOARDS)
def test_the_sketch_keeps_its_pace_through_a_timer_wrap_and_a_stall(tmp_path, board):
    compiler = [
        "g++",
        "-Wall",
        "-Werror",
        *BOARDS[board].split(),
        f'-DSKETCH="{SKETCH}"',
        "-xc++",
        "-",
        "-o",
        tmp_path / "sketch",
    ]
    subprocess.run(compiler, input=FAKE_ARDUINO, text=True, check=True)
    printed = [line.split() for line in subprocess.check_output(tmp_path / "sketch").splitlines()]
    assert len(printed) == 2000

    rig = rig_for(((int(micros) / 1e6, text + b"\r\n") for micros, text in printed), adc_reference_v=3.3)
    times_s, counts, faults = laid_out(rig.run_until(8), "ecg")
    assert list(faults[[750, 1125, 1500, 1756]]) == [0, Fault.LEADS_OFF, 0, Fault.GAP]
    assert np.nanmax(np.abs(counts / 100 - times_s)) < 0.03


@pytest.mark.skipif(
    not (AVR_CORE.exists() and shutil.which("simavr")), reason="needs arduino-core-avr and simavr"
)
def test_the_sketch_builds_for_an_uno_and_prints_on_an_emulated_atmega(tmp_path):
    core, firmware = AVR_CORE / "cores/arduino", tmp_path / "sketch.elf"
    parts = "main.cpp HardwareSerial.cpp HardwareSerial0.cpp Print.cpp abi.cpp hooks.c wiring.c"
    sources = [core / name for name in f"{parts} wiring_analog.c wiring_digital.c".split()]
    options = "-std=gnu++11 -mmcu=atmega328p -DF_CPU=16000000L -Os -flto -Wl,--gc-sections"
    headers = [f"-I{core}", f"-I{AVR_CORE}/variants/standard"]
    compiler = ["avr-gcc", *options.split(), *headers, *sources, "-xc++", "-", "-o", firmware]
    subprocess.run(compiler, input=b"#include <Arduino.h>\n" + SKETCH.read_bytes(), check=True)

    emulator = ["simavr", "--mcu", "atmega328p", "--freq", "16000000", firmware]
    with subprocess.Popen(emulator, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as uno:
        lines = [uno.stderr.readline() for _ in range(50)]
        uno.kill()
    # simavr colours each line, and shows its CR and LF as dots. Its ADC's input is at 0 V.
    assert {re.sub(rb"\x1b\[\d+m", b"", line) for line in lines} == {b"0..\n"}


@given(st.lists(st.text('015.,;:"\t\r >!e', max_size=9), min_size=1, max_size=4))
@example(["1,2", "3,4", "5\r6,7"])
def test_no_lines_crash_the_reader(lines):
    samples = LineReader(None).read(line.encode() for line in 70 * lines)
    assert all(math.isfinite(value) or fault for value, fault in samples)
