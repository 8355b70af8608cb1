"""Looks into the chunks that a source gave."""

import numpy as np

from pulsegate.sensors.chunks import Fault, SensorHealth, Waveform
from pulsegate.simulators.board import Subject


def subject(**signals):
    """A lifeless subject with some of its signals replaced by functions of time."""
    made = Subject()
    for name, signal in signals.items():
        assert hasattr(made, name)
        setattr(made, name, signal)
    return made


def of_type(chunks, kind):
    return [chunk for chunk in chunks if isinstance(chunk, kind)]


def health(chunks, sensor):
    return [chunk for chunk in of_type(chunks, SensorHealth) if chunk.sensor == sensor]


def laid_out(chunks, kind):
    """Times, samples and faults from 0 s, with skipped time as gaps. Chunks must not overlap."""
    waveforms = [chunk for chunk in of_type(chunks, Waveform) if chunk.kind == kind]
    rate_hz = waveforms[0].rate_hz
    length = round(waveforms[-1].end_s * rate_hz)
    samples, faults, done = np.full(length, np.nan), np.full(length, Fault.GAP), 0
    for waveform in waveforms:
        first = round(waveform.start_s * rate_hz)
        assert first >= done
        done = first + len(waveform.samples)
        samples[first:done] = waveform.samples
        faults[first:done] = 0 if waveform.faults is None else waveform.faults
    return np.arange(length) / rate_hz, samples, faults
