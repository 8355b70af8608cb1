"""A raw recording with an ECG, a slower pulse, a gap, leads off and a pressure reading."""

from datetime import datetime, timedelta

import numpy as np

from pulsegate.recordings import Mark
from pulsegate.recordings.raw_writer import RawWriter, make_frame
from pulsegate.sensors.chunks import Fault, Pressure, Waveform
from tests.support.saved_forms import ecg_counts, pulse_counts

STARTED = datetime.fromisoformat("2026-03-01T08:00:00Z")
FIRST_S = 500.0
SECONDS = 40
GAP_S, LEADS_OFF_S = range(12, 15), range(25, 31)


def second_of(number):
    """The chunks of one second."""
    if number in GAP_S:
        return []
    faults = np.full(250, Fault.LEADS_OFF, np.uint8) if number in LEADS_OFF_S else None
    ecg = ecg_counts(1, SECONDS).reshape(-1, 250)[number % SECONDS].astype(np.float32)
    pulse = pulse_counts(1, SECONDS)[::5].reshape(-1, 50)[number % SECONDS].astype(np.float32)
    time_s = FIRST_S + number
    extras = [Pressure(time_s, 121, 79), Mark(time_s, "alarm af raised")] * (number == 33)
    return [Waveform("ecg", time_s, 250, ecg, faults, 0.005), Waveform("ppg", time_s, 50, pulse), *extras]


def frame_of(number):
    items = [item for second in range(10 * number, 10 * number + 10) for item in second_of(second)]
    return make_frame(items, FIRST_S + 10 * (number + 1), STARTED + timedelta(seconds=10 * (number + 1)))


def write_raw(folder):
    writer = RawWriter(folder, cap_bytes=10**7, keep_free_bytes=0)
    for number in range(SECONDS // 10):
        writer.write(frame_of(number))
    (path,) = folder.glob("*.pgraw")
    return path


def expected_faults():
    seconds = [
        Fault.GAP if s in GAP_S else Fault.LEADS_OFF if s in LEADS_OFF_S else 0 for s in range(SECONDS)
    ]
    return np.repeat(seconds, 250)
