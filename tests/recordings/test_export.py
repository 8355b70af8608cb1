import csv
from datetime import datetime, time

import edfio
import numpy as np
import pytest
import wfdb

from pulsegate.recordings import Mark, Recording, Track, open_recording
from pulsegate.recordings.annotations import Annotations
from pulsegate.recordings.csv_rows import csv_rows
from pulsegate.recordings.export import export
from tests.support.command import finished
from tests.support.raw_recording import SECONDS, STARTED, expected_faults, write_raw
from tests.support.saved_forms import ecg_counts, pulse_counts

FOUND = Annotations([1.0, 1.8], ["N", "V"], [Mark(2.0, "af", 5.0), Mark(3.0, "=1+1")])


def exported(folder, name):
    with open_recording(write_raw(folder / "raw")) as recording:
        export(recording, FOUND, folder / name)
    return folder / name


@pytest.mark.parametrize("name", ["out.edf", "out.hea", "out.csv"])
def test_an_export_reads_back_with_its_gaps(tmp_path, name):
    with open_recording(exported(tmp_path, name)) as recording:
        assert (recording.rate_hz, recording.duration_s) == (250, SECONDS)
        ecg, pulse = (track.between(0, SECONDS) for track in recording.tracks)
    expected_mv = np.where(expected_faults(), np.nan, ecg_counts(1, SECONDS) * 0.005)
    np.testing.assert_allclose(ecg.samples * ecg.mv_per_unit, expected_mv, atol=1e-4)
    np.testing.assert_allclose(pulse.samples[:3000:5], pulse_counts(1, SECONDS)[:3000:5], atol=0.1)


def test_edf_annotations(tmp_path):
    edf = edfio.read_edf(exported(tmp_path, "out.edf"))
    assert edf.startdatetime == STARTED.astimezone().replace(tzinfo=None)
    assert edf.reserved == "EDF+C"
    assert set(edf.annotations) >= {
        (1.8, None, "V"),
        (2, 5, "af"),
        (12, 3, "ecg gap"),
        (25, 6, "ecg leads off"),
        (33, None, "pressure 121/79 mmHg"),
        (33, None, "alarm af raised"),
    }


def test_wfdb_annotations_and_checksums(tmp_path):
    name = str(exported(tmp_path, "out.hea").with_suffix(""))
    notes = wfdb.rdann(name, "pg")
    assert set(zip(notes.sample.tolist(), notes.symbol, notes.aux_note, strict=True)) >= {
        (450, "V", ""),
        (500, '"', "(af"),
        (1750, '"', "af)"),
        (3000, '"', "(ecg gap"),
    }
    record = wfdb.rdrecord(name, physical=False)
    assert record.calc_checksum() == [checksum % 65536 for checksum in record.checksum]
    assert record.base_datetime == STARTED.astimezone().replace(tzinfo=None)


def test_csv_annotations_stay_text(tmp_path):
    rows = list(
        csv.reader(exported(tmp_path, "out.csv").with_suffix(".annotations.csv").read_text().splitlines())
    )
    assert ["25.000", "6.000", "ecg leads off"] in rows
    assert ["3.000", "", "'=1+1"] in rows


def test_csv_numbers_are_short_and_read_back_exactly():
    columns = [np.array([0, 0.004, 86_399.996]), np.float32([0.1, np.nan, -512]), np.uint8([0, 1, 0])]
    assert csv_rows(columns) == b"0.0,0.1,0\n0.004,,1\n86399.996,-512.0,0\n"
    values = np.random.default_rng(1).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    values = values[np.isfinite(values)]
    np.testing.assert_array_equal(np.array(csv_rows([values]).split(), float).astype(np.float32), values)


@pytest.mark.parametrize("name", ["out.edf", "out.hea", "out.csv"])
@pytest.mark.parametrize(("rate_hz", "scale"), [(130.06, 1e-6), (513.625, -4000), (360, 0)])
def test_odd_rates_and_ranges_survive(tmp_path, name, rate_hz, scale):
    samples = ecg_counts() * float(scale)
    track = Track(kind="ecg", rate_hz=rate_hz, length=len(samples), read=lambda a, b: (samples[a:b], None))
    export(Recording(tracks=[track]), Annotations([], [], []), tmp_path / name)
    with open_recording(tmp_path / name) as recording:
        assert recording.rate_hz == pytest.approx(rate_hz, rel=1e-4)
        back = recording.tracks[0].between(0, 999).samples
    np.testing.assert_allclose(back[: len(samples)], samples, atol=np.ptp(samples) / 1e4 + 1e-9)
    assert np.isnan(back[len(samples) :]).all()


@pytest.mark.parametrize("name", ["out.edf", "out.hea"])
@pytest.mark.parametrize("zone", ["", "+05:30"])
def test_the_start_is_kept_by_the_recordings_own_clock(tmp_path, name, zone):
    with open_recording(write_raw(tmp_path / "raw")) as recording:
        recording.started = datetime.fromisoformat(f"2026-12-31T02:15:00{zone}")
        export(recording, FOUND, tmp_path / name)
    with open_recording(tmp_path / name) as recording:
        assert str(recording.started) == "2026-12-31 02:15:00"


def test_a_time_of_day_without_a_date_is_kept_and_follows_a_cut(tmp_path):
    with open_recording(write_raw(tmp_path / "raw")) as recording:
        recording.started, recording.time_of_day = None, time(23, 59, 58)
        export(recording.between(5, SECONDS), FOUND, tmp_path / "out.hea")
    with open_recording(tmp_path / "out.hea") as recording:
        assert (recording.started, recording.time_of_day) == (None, time(0, 0, 3))


def test_any_recording_of_a_file_can_be_exported(tmp_path):
    rows = [
        f'2020-01-0{day}T10:00:00+01:00,Electrocardiogram,250,"{",".join(map(str, ecg_counts(day)))}"'
        for day in (1, 2)
    ]
    (watch := tmp_path / "watch.csv").write_text("\n".join(["date,type,frequency,signal", *rows]))
    assert finished(tmp_path, "export", watch, tmp_path / "out.edf", "--recording", 2)[0] == 0
    assert str(edfio.read_edf(tmp_path / "out.edf").startdatetime) == "2020-01-02 10:00:00"
    status, output = finished(tmp_path, "export", watch, tmp_path / "other.edf", "--recording", 3)
    assert status == 2 and "no recording 3. The last is 2" in output
