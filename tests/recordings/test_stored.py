"""WFDB and EDF, written by their own libraries."""

import subprocess
import sys
from datetime import date, datetime, time

import edfio
import numpy as np
import pytest
import wfdb

from pulsegate.common.errors import InputError
from pulsegate.recordings import edf_notes, open_recording, stored
from pulsegate.sensors.chunks import Waveform
from tests.support.saved_forms import RATE_HZ, ecg_counts, pulse_counts

ECG_MV = (ecg_counts() - 512) / 200
PULSE = (90_000 - pulse_counts()) / 800


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(stored, "_PAGE_VALUES", 4001)
    monkeypatch.setattr(edf_notes, "_BYTES_AT_ONCE", 3000)


def write_wfdb(folder, names, signals, name="record", fmt="16"):
    units = ["NU" if signal is PULSE else "mV" for signal in signals]
    count = len(names)
    wfdb.wrsamp(
        name, RATE_HZ, units, names, np.column_stack(signals), fmt=[fmt] * count, adc_gain=[200] * count,
        baseline=[0] * count, comments=["Erika Example"], write_dir=str(folder),
    )  # fmt: skip
    return folder / f"{name}.hea"


def joined(recording, kind, block_s=3.3):
    blocks = [
        chunk for chunk in recording.blocks(block_s) if isinstance(chunk, Waveform) and chunk.kind == kind
    ]
    assert [block.start_s for block in blocks[1:]] == pytest.approx([block.end_s for block in blocks[:-1]])
    return np.concatenate([block.samples for block in blocks])


@pytest.mark.parametrize("fmt", ["16", "212", "516", "24"])
def test_wfdb_gives_the_best_lead_and_the_pulse(tmp_path, fmt):
    path = write_wfdb(tmp_path, ["V5", "PLETH", "MLII"], [-ECG_MV, PULSE, ECG_MV], fmt=fmt)
    with open_recording(path) as recording:
        assert (recording.kind, recording.signals, recording.duration_s) == ("ecg", {"ecg", "ppg"}, 20)
        assert recording.tracks[0].mv_per_unit == 1
        np.testing.assert_allclose(joined(recording, "ecg"), ECG_MV, atol=1e-6)
        np.testing.assert_allclose(joined(recording, "ppg"), PULSE, atol=0.003)
        assert "Erika" not in str(recording.notes)
    for name in (path.with_suffix(""), path.with_suffix(".dat")):
        with open_recording(name, channel="v5") as recording:
            np.testing.assert_allclose(joined(recording, "ecg"), -ECG_MV, atol=1e-6)


@pytest.mark.parametrize(("fmt", "top"), [("16", 2**15), ("212", 2**11), ("516", 2**15)])
@pytest.mark.parametrize("files", ["a", "aa", "aaa", "aab"])
def test_common_wfdb_records_give_the_very_samples_of_the_library(tmp_path, fmt, top, files):
    counts = np.random.default_rng(1).integers(-top, top, (4501, len(files)))
    counts[[0, 1334, -1]] = [[top - 1], [-top], [1 - top]]
    record = wfdb.Record(
        record_name="r", fs=128.5, d_signal=counts, file_name=[f"{name}.dat" for name in files],
        fmt=[fmt] * len(files), adc_gain=[81.3] * len(files), baseline=[-7] * len(files),
        units=["uV"] * len(files), sig_name=[f"ECG {number}" for number in range(len(files))],
    )  # fmt: skip
    record.set_d_features()
    record.set_defaults()
    record.wrsamp(write_dir=str(tmp_path))
    expected = np.transpose(wfdb.rdrecord(str(tmp_path / "r"), smooth_frames=False, return_res=32).e_p_signal)
    assert np.isnan(expected[1334]).all()
    for index in range(len(files)):
        with open_recording(tmp_path / "r.hea", channel=index + 1) as recording:
            assert (recording.rate_hz, recording.tracks[0].mv_per_unit) == (128.5, 1e-3)
            np.testing.assert_array_equal(joined(recording, "ecg"), expected[:, index])


@pytest.mark.parametrize(
    "scale", ["16+24 1000/mV 16 0", "16x1+24 0 12 5", "16 2e2(3) 16 9", "212+3 200 11 1024"]
)
def test_offsets_and_defaults_of_a_wfdb_header_are_those_of_the_library(tmp_path, scale):
    np.random.default_rng(2).integers(0, 256, 12_024, np.uint8).tofile(tmp_path / "r.mat")
    (tmp_path / "r.hea").write_text(f"r 2 500 3000\nr.mat {scale} 0 0 0 I\nr.mat {scale} 0 0 0 II\n")
    with open_recording(tmp_path / "r.hea") as recording:
        expected = wfdb.rdrecord(str(tmp_path / "r"), return_res=32).p_signal[:, 1]
        np.testing.assert_array_equal(joined(recording, "ecg"), expected)
        assert recording.tracks[0].mv_per_unit == 1


@pytest.mark.parametrize("fmt", ["16", "212", "516"])
def test_common_wfdb_records_open_without_the_libraries_that_load_slowly(tmp_path, fmt):
    program = "import sys, pulsegate.recordings as r; r.open_recording(sys.argv[1]); print(*sys.modules)"
    path = write_wfdb(tmp_path, ["II"], [ECG_MV], fmt=fmt)
    loaded = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert "numpy" in loaded and not {"wfdb", "pandas"} & set(loaded)


def test_an_oddly_named_ecg_is_found_beside_a_pulse(tmp_path):
    with open_recording(write_wfdb(tmp_path, ["PLETH", "V"], [PULSE, ECG_MV])) as recording:
        assert [track.kind for track in recording.tracks] == ["ecg", "ppg"]


def test_wfdb_segments_are_joined_and_missing_ones_are_gaps(tmp_path):
    write_wfdb(tmp_path, ["II"], [ECG_MV], "one")
    write_wfdb(tmp_path, ["V1", "II"], [ECG_MV, -ECG_MV], "two")
    (tmp_path / "plan.hea").write_text("plan 2 250 0\n~ 0 200/mV 16 0 0 0 0 V1\n~ 0 200/mV 16 0 0 0 0 II\n")
    (tmp_path / "all.hea").write_text("all/4 2 250 12000\nplan 0\none 5000\n~ 2000\ntwo 5000\n")
    with open_recording(tmp_path / "all.hea") as recording:
        expected = np.concatenate([ECG_MV, np.full(2000, np.nan), -ECG_MV])
        np.testing.assert_allclose(joined(recording, "ecg"), expected, atol=1e-6)


def test_wfdb_with_several_samples_a_frame_and_no_stated_length(tmp_path):
    frames = np.column_stack([ecg_counts().reshape(-1, 2), pulse_counts()[::2] - 90_000])
    frames.astype("<i2").tofile(tmp_path / "r.dat")
    (tmp_path / "r.hea").write_text("r 2 125\nr.dat 16x2 1 16 0 0 0 0 ECG\nr.dat 16 1/NU 16 0 0 0 0 PPG\n")
    with open_recording(tmp_path / "r.hea") as recording:
        assert [track.rate_hz for track in recording.tracks] == [250, 125]
        np.testing.assert_array_equal(joined(recording, "ecg"), ecg_counts())


@pytest.mark.parametrize("fmt", ["16", "212", "516", "24"])
@pytest.mark.parametrize("kept_bytes", [0, 100, -1, -3])
def test_a_cut_or_missing_signal_file_is_refused_on_opening(tmp_path, fmt, kept_bytes):
    path = write_wfdb(tmp_path, ["II"], [ECG_MV], fmt=fmt)
    path.with_suffix(".dat").write_bytes(path.with_suffix(".dat").read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match="cut short"):
        open_recording(path)
    path.with_suffix(".dat").unlink()
    with pytest.raises(InputError, match=r"record\.dat is missing"):
        open_recording(path)


def test_a_wrong_channel_lists_the_right_ones(tmp_path):
    with pytest.raises(InputError, match=r"`channel=` one of: 1 \(II\), 2 \(PLETH\)"):
        open_recording(write_wfdb(tmp_path, ["II", "PLETH"], [ECG_MV, PULSE]), channel=3)


@pytest.mark.parametrize(
    ("file_type", "signal_type"), [(edfio.Edf, edfio.EdfSignal), (edfio.Bdf, edfio.BdfSignal)]
)
def test_edf_and_bdf(tmp_path, file_type, signal_type):
    signals = [
        signal_type(-ECG_MV, RATE_HZ, label="EEG Fpz-Cz"),
        signal_type(PULSE[::5], RATE_HZ / 5, label="Pleth"),
        signal_type(ECG_MV * 1000, RATE_HZ, label="EKG", physical_dimension="uV"),
    ]
    patient = edfio.Patient(name="Erika_Example", birthdate=date(1951, 3, 3))
    file_type(signals, patient=patient).write(tmp_path / "night.rec")
    with open_recording(tmp_path / "night.rec") as recording:
        assert [(track.kind, track.rate_hz) for track in recording.tracks] == [("ecg", 250), ("ppg", 50)]
        np.testing.assert_allclose(
            joined(recording, "ecg") * recording.tracks[0].mv_per_unit, ECG_MV, atol=1e-3
        )
        assert "Erika" not in str(recording.notes)


def test_an_edf_file_starts_at_its_first_records_time(tmp_path):
    signals, day = (
        [edfio.EdfSignal(ECG_MV, RATE_HZ, label="ECG")],
        edfio.Recording(startdate=date(2026, 3, 1)),
    )
    edfio.Edf(signals, recording=day, starttime=time(9, 15, 0, 250_000), annotations=[]).write(
        tmp_path / "a.edf"
    )
    with open_recording(tmp_path / "a.edf") as recording:
        assert recording.started == datetime.fromisoformat("2026-03-01 09:15:00.25")
        assert recording.notes == ["Read signal 1 (ECG) as ECG."]


def test_a_cut_edf_is_read_as_far_as_it_goes(tmp_path):
    whole = edfio.Edf([edfio.EdfSignal(ECG_MV, RATE_HZ, label="ECG")], annotations=[]).to_bytes()
    path = tmp_path / "cut.edf"
    path.write_bytes(whole[:-700])
    with open_recording(path) as recording:
        assert recording.duration_s == 18
        assert "read what is there" in recording.notes[-1]


@pytest.mark.parametrize(
    ("record", "file", "date", "started"),
    [
        ("record.mat", "record.dat", "05-May-2020 09:49:17", "2020-05-05 09:49:17"),
        ("record", "record.dat", "2014-05-08 05:05:15", "2014-05-08 05:05:15"),
        ("record", "record.dat", "22:15:00 31/01/2024", "2024-01-31 22:15:00"),
        ("record", "record.dat", "00:00:00 2006", "None"),
        ("beats/record", "beats/record.dat", "", "None"),
    ],
)
def test_wfdb_headers_as_the_challenges_publish_them(tmp_path, record, file, date, started):
    path = write_wfdb(tmp_path, ["II"], [ECG_MV])
    signal = path.read_text().split("\n")[1].replace("record.dat", file)
    path.write_text(f"{record} 1 {RATE_HZ} {len(ECG_MV)} {date}\n{signal}\n")
    with open_recording(path) as recording:
        np.testing.assert_allclose(joined(recording, "ecg"), ECG_MV, atol=1e-6)
        assert str(recording.started) == started


def test_a_break_in_an_edf_file_is_a_gap(tmp_path):
    signal = edfio.EdfSignal(ECG_MV, RATE_HZ, label="ECG", physical_dimension="mV")
    content = edfio.Edf([signal], annotations=[]).to_bytes().replace(b"EDF+C", b"EDF+D")
    for second in range(19, 11, -1):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 30))
    (tmp_path / "a.edf").write_bytes(content)
    with open_recording(tmp_path / "a.edf") as recording:
        expected = np.insert(ECG_MV, 12 * RATE_HZ, [np.nan] * 30 * RATE_HZ)
        np.testing.assert_allclose(joined(recording, "ecg"), expected, atol=1e-3)
        assert "It has 1 gap, 30.0 s in all." in recording.notes
