"""The signal of the soak. Each hour has another virtual patient, everyday disturbances and one true event."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np

from pulsegate.sensors.chunks import Chunk, Distance, Fault, Oxygen, Pressure, Waveform
from pulsegate.simulators.ad8232 import through_ad8232
from pulsegate.simulators.patient import VirtualPatient, first_samples
from pulsegate.simulators.scenarios import Phase, Scenario

HOUR_S, BLOCK_S = 3600, 60
ECG_HZ, PULSE_HZ = 250, 100
EVENT_AT_S = 32 * 60
AFTERMATH_S = 90
"""An alarm that is raised this soon after an event still belongs to it."""


class TrueEvent(NamedTuple):
    alarm_kind: str
    duration_s: float
    phase: Phase


EVENTS = (
    TrueEvent("vt_vf", 15, Phase(rhythm="vt", rate_bpm=175)),
    TrueEvent("af", 240, Phase(rhythm="af", rate_bpm=92)),
    TrueEvent("asystole", 8, Phase(rhythm="asystole")),
    TrueEvent("bradycardia", 40, Phase(rate_bpm=26, ramp_s=3)),
    TrueEvent("vt_vf", 20, Phase(rhythm="vf")),
    TrueEvent("tachycardia", 40, Phase(rate_bpm=235, ramp_s=4)),
    TrueEvent("frequent_ectopy", 180, Phase(pvc_share=0.3)),
)


def event_of(hour: int) -> TrueEvent:
    return EVENTS[hour % len(EVENTS)]


def scenario_of(hour: int, seed: int) -> Scenario:
    random = Random(f"hour {hour} {seed}")
    rest = Phase(rate_bpm=random.uniform(52, 90), pvc_share=random.choice([0, 0, 0.002, 0.01]))
    event = event_of(hour)
    spells = [
        (0, 20, replace(rest, leads_off=True, finger_on=False)),  # The sensors move to this person.
        (300, 60, replace(rest, motion_mv=random.uniform(0.1, 1.6))),
        (600, 120, replace(rest, muscle_mv=random.uniform(0.05, 0.4))),
        (900, 120, replace(rest, mains_mv=random.uniform(0.1, 1), mains_hz=random.choice([50, 60]))),
        (1200, 180, replace(rest, rate_bpm=random.uniform(95, 112), ramp_s=40, motion_mv=0.15)),
        (EVENT_AT_S, event.duration_s, event.phase),
        (2700, 120, replace(rest, finger_on=False)),
        (3000, 60, replace(rest, leads_off=True)),
    ]
    phases = []
    for start_s, duration_s, phase in spells:
        after = replace(rest, start_s=start_s + duration_s, ramp_s=phase.ramp_s)
        phases += [replace(phase, start_s=start_s), after]
    return Scenario(tuple(phases))


def blocks_of(hour: int, seed: int) -> Iterator[list[Chunk]]:
    """The chunks of each minute, with times from the start of that minute."""
    patient = VirtualPatient(scenario_of(hour, seed), seed=1000 * seed + hour)
    ecg_mv = through_ad8232(first_samples(patient.ecg_pages(ECG_HZ), HOUR_S * ECG_HZ), ECG_HZ)
    pulse = first_samples(patient.ppg_pages(PULSE_HZ), HOUR_S * PULSE_HZ)
    leads_off = patient.levels(np.arange(len(ecg_mv)) / ECG_HZ, lambda phase: phase.leads_off)
    tracks = (
        ecg_mv.astype(np.float32),
        (leads_off * Fault.LEADS_OFF).astype(np.uint8),
        pulse.astype(np.float32),
    )
    for minute, (ecg, faults, ppg) in enumerate(
        zip(*(np.split(track, HOUR_S // BLOCK_S) for track in tracks), strict=True)
    ):
        yield [
            *([Pressure(0.0, 116.0, 74.0)] if minute % 15 == 1 else []),
            *(Oxygen(time_s, 97.0) for time_s in range(0, BLOCK_S, 3)),
            *(Distance(time_s, 0.8) for time_s in range(BLOCK_S)),
            Waveform("ecg", 0.0, ECG_HZ, ecg, faults, mv_per_unit=1.0),
            Waveform("ppg", 0.0, PULSE_HZ, ppg),
        ]
