"""Damaged files of every format: each is read, or refused with a clear error, and never anything else."""

import json
import random

import pytest

from pulsegate.common.errors import InputError
from pulsegate.recordings import open_recording
from pulsegate.recordings.annotations import Annotations
from pulsegate.recordings.export import export
from tests.support.fuzz import capped, damaged
from tests.support.raw_recording import write_raw
from tests.support.saved_forms import FORMS, ecg_counts


def is_read(path, rng):
    options = rng.choice(
        [{}, {"rate_hz": 250, "kind": "ecg"}, {"rate_hz": 250}, {"channel": 1}, {"channel": 2}]
    )
    try:
        with capped(), open_recording(path, **options) as recording:
            for track in recording.tracks:
                for start_s in (0, max(track.end_s - 30, 0)):
                    assert len(track.between(start_s, start_s + 60).samples)
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error) and "Erika" not in str(error)
        return False
    return True


def fuzz_text(folder, seeds):
    counts = ecg_counts()[:800]
    texts = [form.write(counts) for form in FORMS.values()]
    texts.append(
        json.dumps([{"t": 80 * i, "ecg": part} for i, part in enumerate(counts.reshape(-1, 20).tolist())])
    )
    outcomes = set()
    for seed in seeds:
        rng = random.Random(seed)
        path = folder / f"{seed}.txt"
        path.write_bytes(damaged(texts[seed % len(texts)].encode(), rng, reach=[60, 400, 10**6]))
        outcomes.add(is_read(path, rng))
    return outcomes


def fuzz_stored(folder, suffix, seeds):
    path = write_raw(folder)
    if suffix != ".pgraw":
        with open_recording(path) as recording:
            export(recording, Annotations([1.0], ["N"], []), path := folder / f"sound{suffix}")
    sound, outcomes = path.read_bytes(), set()
    for seed in seeds:
        rng = random.Random(seed)
        path.write_bytes(damaged(sound, rng, reach=[1024, 10**6]))
        outcomes.add(is_read(path, rng))
    return outcomes


def test_text(tmp_path):
    assert fuzz_text(tmp_path, range(400)) == {True, False}


@pytest.mark.parametrize("suffix", [".edf", ".hea", ".pgraw"])
def test_stored(tmp_path, suffix):
    assert fuzz_stored(tmp_path, suffix, range(150)) == {True, False}
