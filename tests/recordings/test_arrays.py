"""NumPy, MATLAB, xlsx and ISHNE files."""

import struct

import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

from pulsegate.common.errors import InputError
from pulsegate.recordings import open_recording, recordings_in
from tests.support.saved_forms import RATE_HZ, ecg_counts, pulse_counts

ECG = ecg_counts() - 512
TIMES_S = np.arange(len(ECG)) / RATE_HZ


def samples_of(path, **options):
    with open_recording(path, **options) as recording:
        assert (recording.kind, recording.rate_hz) == ("ecg", pytest.approx(RATE_HZ))
        return recording.tracks[0].between(0, 1000).samples


@pytest.mark.parametrize(
    "array", [ECG, ECG.astype(">f4"), ECG.astype("i2")[:, None], ECG[None], np.array([pulse_counts(), ECG])]
)
def test_a_bare_array_needs_only_its_rate(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(samples_of(tmp_path / "a.npy", rate_hz=RATE_HZ), ECG)
    with pytest.raises(InputError, match="`rate_hz=`"):
        open_recording(tmp_path / "a.npy")


@pytest.mark.parametrize(
    "arrays",
    [
        {"ecg": ECG, "fs": RATE_HZ, "heart_rate": 72},
        {"t": TIMES_S, "signal": ECG, "peaks": np.arange(25)},
        {"data": np.column_stack([TIMES_S, ECG])},
    ],
)
def test_named_arrays_give_their_own_rate(tmp_path, arrays):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    savemat(tmp_path / "a.mat", arrays)
    savemat(tmp_path / "struct.mat", {"trial": arrays}, do_compression=True)
    for name in ("a.npz", "a.mat", "struct.mat"):
        np.testing.assert_array_equal(samples_of(tmp_path / name), ECG)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([Trap(tmp_path / "ran")] * 30)
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", notes=objects, ecg=ECG, fs=RATE_HZ)
    with pytest.raises(InputError, match="Python objects"):
        open_recording(tmp_path / "a.npy", rate_hz=RATE_HZ)
    np.testing.assert_array_equal(samples_of(tmp_path / "a.npz"), ECG)
    assert not (tmp_path / "ran").exists()


def test_each_full_sheet_is_a_recording(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes of lab 3"])
    for sign in (1, -1):
        sheet = book.create_sheet()
        for row in [["Lab 3"], [], ["Time (s)", "ECG"], *zip(TIMES_S, sign * ECG[:1500], strict=False)]:
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    for sign, opener in zip((1, -1), recordings_in(tmp_path / "a.xlsx"), strict=True):
        with opener() as recording:
            np.testing.assert_array_equal(recording.tracks[0].between(0, 99).samples, sign * ECG[:1500])


def test_ishne_gives_lead_two_in_millivolts_and_its_faults_as_gaps(tmp_path):
    header = bytearray(522 + 30)
    header[:8] = b"ISHNE1.0"
    struct.pack_into("<4i", header, 10, 30, len(ECG), 522, len(header))
    struct.pack_into("<40s", header, 28, b"Erika")
    struct.pack_into("<3h", header, 138, 31, 1, 2024)
    struct.pack_into("<6h", header, 150, 22, 15, 5, 2, 11, 6)  # The time, two leads, V1 and II.
    struct.pack_into("<2h", header, 206, 1000, 5000)
    struct.pack_into("<h", header, 272, RATE_HZ)
    leads = np.column_stack([-ECG, ECG]).astype("<i2")
    leads[100:120] = -32768
    (tmp_path / "a.ecg").write_bytes(header + leads.tobytes())
    expected = np.where(leads[:, 1] == -32768, np.nan, ECG / 200)
    np.testing.assert_allclose(samples_of(tmp_path / "a.ecg"), expected, atol=1e-6)
    assert str(open_recording(tmp_path / "a.ecg").started) == "2024-01-31 22:15:05"


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat"])
def test_a_cut_file_is_called_damaged(tmp_path, name):
    np.save(tmp_path / "a.npy", ECG)
    np.savez(tmp_path / "a.npz", ecg=ECG)
    savemat(tmp_path / "a.mat", {"ecg": ECG})
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:9000])
    with pytest.raises(InputError, match="damaged"):
        open_recording(tmp_path / name, rate_hz=RATE_HZ)
