import stat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsegate.common.errors import InputError
from pulsegate.recordings import Mark, open_recording
from pulsegate.recordings.raw_format import SIGNATURE, encode_frame, file_head
from pulsegate.recordings.raw_writer import RawWriter
from pulsegate.sensors.chunks import Fault, Pressure
from tests.support.raw_recording import SECONDS, STARTED, expected_faults, frame_of, write_raw
from tests.support.saved_forms import ecg_counts


def test_everything_comes_back_without_loss(tmp_path):
    path = write_raw(tmp_path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with open_recording(path) as recording:
        ecg = recording.tracks[0].between(0, SECONDS)
        there = ecg.faults != Fault.GAP
        np.testing.assert_array_equal(ecg.faults, expected_faults())
        np.testing.assert_array_equal(ecg.samples[there], ecg_counts(1, SECONDS)[there])
        assert (recording.signals, recording.started, ecg.mv_per_unit) == ({"ecg", "ppg"}, STARTED, 0.005)
        assert [chunk for chunk in recording.blocks(1) if isinstance(chunk, Pressure)] == [
            Pressure(33, 121, 79)
        ]
        assert recording.marks == [Mark(33, "alarm af raised")]


@given(share=st.floats(0.01, 0.99), filler=st.sampled_from([b"", b"\0" * 4096, b"\xff" * 50]))
def test_a_power_cut_loses_the_last_frame_only(tmp_path_factory, share, filler):
    *whole, last = (encode_frame(frame_of(number)) for number in range(4))
    path = tmp_path_factory.mktemp("cut") / "cut.pgraw"
    path.write_bytes(file_head() + b"".join(whole) + last[: int(share * len(last))] + filler)
    with open_recording(path) as recording:
        assert recording.duration_s == 30
        assert "damaged" in recording.notes[-1]


def test_damage_in_the_middle_is_a_gap(tmp_path):
    path = write_raw(tmp_path)
    data = bytearray(path.read_bytes())
    data[len(file_head()) + len(encode_frame(frame_of(0))) + 5] ^= 0xFF
    path.write_bytes(data)
    with open_recording(path) as recording:
        gaps = np.flatnonzero(recording.tracks[0].between(0, SECONDS).faults == Fault.GAP)
    assert gaps.tolist() == list(range(2500, 5000))


def test_another_version_is_refused(tmp_path):
    (tmp_path / "new.pgraw").write_bytes(SIGNATURE + b"\2")
    with pytest.raises(InputError, match="not version 1"):
        open_recording(tmp_path / "new.pgraw")


def test_the_cap_holds_across_restarts_and_only_the_oldest_files_go(tmp_path):
    (tmp_path / "keep-me.pgraw").write_bytes(b"mine")
    for number in range(120):
        if number % 50 == 0:
            writer = RawWriter(tmp_path, cap_bytes=150_000, keep_free_bytes=0)
        writer.write(frame_of(number))
        assert sum(path.stat().st_size for path in tmp_path.glob("0*")) <= 150_000
    durations_s = []
    for path in sorted(tmp_path.glob("0*")):
        with open_recording(path) as recording:
            durations_s.append(recording.duration_s)
            offset_s = (recording.started - STARTED).total_seconds()
    assert offset_s + durations_s[-1] == 1200
    assert sum(path.stat().st_size for path in tmp_path.glob("0*")) > 120_000
    assert (tmp_path / "keep-me.pgraw").read_bytes() == b"mine"


def test_a_nearly_full_disk_is_left_to_the_journal(tmp_path):
    with pytest.raises(OSError, match="free on the disk"):
        RawWriter(tmp_path, cap_bytes=10**6, keep_free_bytes=10**18).write(frame_of(0))
    assert not list(tmp_path.iterdir())
