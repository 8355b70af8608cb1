"""What laboratory systems, wrist bands and loggers write, and what could be misread in it."""

import json

import numpy as np
import pytest

from pulsegate.common.errors import InputError
from pulsegate.recordings import recordings_in
from pulsegate.recordings.text import table
from tests.support.saved_forms import RATE_HZ, ecg_counts, pulse_counts

COLUMN = "\n".join(map(str, ecg_counts()))
BANDS = ["(.05 - 150 Hz)", "(0.5-35Hz)", "DC to 100 Hz", "[LP 40 Hz]", "(<150 Hz)"]


@pytest.mark.parametrize("band", BANDS)
def test_a_filter_band_is_not_the_rate(read_text, band):
    with pytest.raises(InputError, match="`rate_hz=`"):
        read_text(f"ECG {band}\n{COLUMN}")
    biopac = read_text(f"lab.acq\n4 msec/sample\n1 channels\nECG {band}\nmV\nCH1\t\n5000\t\n{COLUMN}")
    assert (biopac.kind, biopac.rate_hz) == ("ecg", RATE_HZ)
    np.testing.assert_allclose(biopac.whole.samples[-4000:], ecg_counts()[-4000:], atol=1)


@pytest.mark.parametrize("names", [("sine", "ramp"), ("a", "b")])
@pytest.mark.parametrize("ramp_hz", [1.1, 3.5])
def test_a_generator_s_waves_are_no_ecg(read_text, names, ramp_hz):
    rows = (f"{t:.3f},{np.sin(31 * t):.2f},{t * ramp_hz % 1:.3f}" for t in np.arange(5000) / RATE_HZ)
    text = "\n".join([f"time,{','.join(names)}", *rows])
    with pytest.raises(InputError, match="`kind=`"):
        read_text(text, name="ecg board.csv" if names[0] == "sine" else "board.csv")


def test_each_row_of_a_watch_s_export_is_a_recording(tmp_path):
    rows = [
        f'2020-01-0{seed}T10:00:00+00:00,Electrocardiogram,{rate_hz},"{",".join(map(str, ecg_counts(seed)))}"'
        for seed, rate_hz in ((1, 250), (2, 300), (3, 250))
    ]
    (tmp_path / "a.csv").write_text("\n".join(["date,type,frequency,signal", *rows]))
    found = [opener() for opener in recordings_in(tmp_path / "a.csv")]
    assert [(each.started.day, each.rate_hz) for each in found] == [(1, 250), (2, 300), (3, 250)]
    for seed, recording in enumerate(found, 1):
        with recording:
            np.testing.assert_array_equal(recording.tracks[0].between(0, 99).samples, ecg_counts(seed))


@pytest.mark.parametrize("block_characters", [2**20, 20_000])
@pytest.mark.parametrize("repeats", [False, True])
def test_packets_that_come_late_or_twice_are_put_in_order(read_text, monkeypatch, block_characters, repeats):
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", block_characters)
    packets = np.arange(5000).reshape(-1, 50).tolist()
    for late in range(5, 95, 7):
        packets.insert(late + 2, packets[late] if repeats else packets.pop(late))
    recording = read_text("\n".join(["ms,ecg", *(f"{4 * i},{ecg_counts()[i]}" for p in packets for i in p)]))
    np.testing.assert_array_equal(recording.whole.samples, ecg_counts())
    assert "late or twice" in str(recording.notes)


@pytest.mark.parametrize("bits", [16, 24, 32])
def test_negative_values_printed_unsigned(read_text, bits):
    signed = ecg_counts() - 520
    recording = read_text("\n".join(map(str, signed % 2**bits)), rate_hz=RATE_HZ)
    np.testing.assert_array_equal(recording.whole.samples, signed)
    assert f"Read values near {2**bits - 1} as negative numbers." in recording.notes


@pytest.mark.parametrize(
    "sensors", [["ECG", "RAW", "RAW", "RAW"], ["EMG", "EDA", "RAW", "ECG", "ACC", "LUX"]]
)
def test_opensignals_says_which_input_is_the_ecg(read_text, sensors):
    columns = ["nSeq", "I1", "I2", "O1", "O2", *(f"A{n + 1}" for n in range(len(sensors)))]
    device = {"sampling rate": RATE_HZ, "sensor": sensors, "column": columns}
    rows = (
        "\t".join(map(str, [i % 16, 0, 0, 0, 0, *(x if name == "ECG" else 1023 - x for name in sensors), ""]))
        for i, x in enumerate(ecg_counts())
    )
    head = ["# OpenSignals Text File Format", f"# {json.dumps({'00:01': device})}", "# EndOfHeader"]
    recording = read_text("\n".join([*head, *rows]))
    assert recording.rate_hz == RATE_HZ
    np.testing.assert_array_equal(recording.whole.samples, ecg_counts())


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_what_powershell_redirects(read_text, encoding):
    recording = read_text(f"\ufeff{COLUMN}".replace("\n", "\r\n").encode(encoding), rate_hz=RATE_HZ)
    np.testing.assert_array_equal(recording.whole.samples, ecg_counts())


def test_empatica_s_start_and_rate_are_no_samples(read_text):
    recording = read_text("\n".join(["1600000000.000000", "64.000000", *map(str, pulse_counts())]))
    assert (recording.kind, recording.rate_hz) == ("ppg", 64)
    np.testing.assert_array_equal(recording.whole.samples, pulse_counts())
