"""Turns what drivers sampled into chunks, and counts what they missed."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from pulsegate.sensors.bluetooth.ledger import CuffLedger
from pulsegate.sensors.chunks import Chunk, Fault, SensorHealth, SignalKind, Tick, Waveform
from pulsegate.sensors.config import BluetoothCuffConfig, PolarH10Config, SensorsConfig
from pulsegate.sensors.drivers.reports import Block, StoredPressure
from pulsegate.sensors.supervisor import Sampled

SENSOR_OF: dict[SignalKind, str] = {"ecg": "ecg", "ppg": "pulse", "cuff": "pressure"}
TICK_LAG_S = 0.5
"""How long a sample may take to arrive before its slot is given up."""
RADIO_TICK_LAG_S = 1.6
"""A strap gathers 0.56 s in a packet, and may have to send it several times."""
_HEALTH_REPEAT_S = 5.0


class Collector:
    """Counts from each signal's first sample, so the count also covers a sampler that was dead."""

    def __init__(self, config: SensorsConfig, state_dir: Path | None = None) -> None:
        self._lag_s = RADIO_TICK_LAG_S if isinstance(config.ecg, PolarH10Config) else TICK_LAG_S
        cuff = config.pressure
        self._ledger = CuffLedger(cuff, state_dir) if isinstance(cuff, BluetoothCuffConfig) else None
        self._next: dict[SignalKind, tuple[int, int]] = {}
        """For each signal, the slot that is due and the rate."""
        self._missed: Counter[str] = Counter()
        self._told: dict[str, SensorHealth] = {}
        self._ticked_s = 0.0

    def add(self, sampled: Sampled) -> list[Chunk]:
        if isinstance(sampled, Block):
            return self._waveform(sampled)
        if isinstance(sampled, SensorHealth):
            return self._health(sampled)
        if isinstance(sampled, StoredPressure):
            assert self._ledger
            return [pressure] if (pressure := self._ledger.enter(sampled)) else []
        return [sampled]

    def tick(self, now_s: float) -> Tick:
        """Call this once everything that was sampled by `now_s` has been added."""
        if self._ledger:
            self._ledger.save()
        self._ticked_s = max(self._ticked_s, now_s - self._lag_s)
        for kind, (_, rate_hz) in self._next.items():
            self._skip_to(kind, math.ceil(self._ticked_s * rate_hz), rate_hz)
        return Tick(self._ticked_s)

    def has_reached(self, time_s: float) -> bool:
        """Whether every signal that has begun is there up to this time."""
        return all(slot + 0.01 >= time_s * rate_hz for slot, rate_hz in self._next.values())

    def _skip_to(self, kind: SignalKind, slot: int, rate_hz: int) -> int:
        due, _ = self._next.get(kind, (max(slot, math.ceil(self._ticked_s * rate_hz)), rate_hz))
        self._missed[SENSOR_OF[kind]] += max(0, slot - due)
        self._next[kind] = max(due, slot), rate_hz
        return max(due, slot)

    def _waveform(self, block: Block) -> list[Chunk]:
        first = self._skip_to(block.kind, block.first_slot, block.rate_hz)
        too_late = first - block.first_slot
        samples, faults = block.samples[too_late:], block.faults[too_late:]
        if not samples:
            return []
        self._next[block.kind] = first + len(samples), block.rate_hz
        self._missed[SENSOR_OF[block.kind]] += faults.count(Fault.GAP)
        return [
            Waveform(
                block.kind,
                first / block.rate_hz,
                float(block.rate_hz),
                np.frombuffer(samples, np.float32),
                np.frombuffer(faults, np.uint8) if any(faults) else None,
                block.mv_per_unit,
            )
        ]

    def _health(self, health: SensorHealth) -> list[Chunk]:
        told = self._told.get(health.sensor)
        unchanged = told and (told.state, told.detail) == (health.state, health.detail)
        if told and unchanged and health.time_s - told.time_s < _HEALTH_REPEAT_S:
            return []
        self._told[health.sensor] = replace(health, missed_samples=self._missed[health.sensor])
        return [self._told[health.sensor]]
