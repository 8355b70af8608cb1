"""Buses, wiring, the achieved rate and the quality of each signal."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal

import numpy as np
from msgspec.structs import replace

from pulsegate.common.errors import InputError
from pulsegate.gateway.doctor.check import Check
from pulsegate.gateway.monitor import Event, Models, Monitor
from pulsegate.gateway.protocol.messages import Risk, Vitals
from pulsegate.gateway.protocol.reasons import describe
from pulsegate.sensors.bluetooth.driver import CHANGE_BATTERY
from pulsegate.sensors.buses import Board
from pulsegate.sensors.chunks import (
    Chunk,
    Distance,
    Fault,
    Oxygen,
    Pressure,
    SensorHealth,
    Source,
    Tick,
    Waveform,
)
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.collector import SENSOR_OF
from pulsegate.sensors.config import (
    BluetoothCuffConfig,
    BluetoothPulseConfig,
    Mpx5050Config,
    PolarH10Config,
    SensorsConfig,
)
from pulsegate.sensors.sampler_process import REALTIME
from pulsegate.sensors.supervisor import Supervisor
from pulsegate.sensors.wiring import devices

_MISSED_WARN, _MISSED_FAIL = 0.001, 0.05
_FAULTY = 0.25
_FLAT_MV = 0.2
_NO_DEVICE = "00:00:00:00:00:00"
_FIXES = {
    "leads_off": "Press all three electrodes on, and check the LO+ and LO- wires (leads_off_pins).",
    "saturated": "Check the OUTPUT wire and channel, the ADC's power and VREF, and the third electrode.",
    "mains_hum": "Run on a battery, move away from mains cables, and check the third electrode.",
    "noise": "Keep still, use fresh electrodes on the chest, and tape the cables down.",
}


class _Trial:
    """What a short run showed."""

    def __init__(self, source: Source, models: Models, seconds: float) -> None:
        self.chunks: list[Chunk] = []
        events: list[Event] = []
        monitor = Monitor(source.signals, models)
        for chunk in source:
            self.chunks.append(chunk)
            events += monitor.push(chunk)
            if isinstance(chunk, Tick) and chunk.time_s >= seconds:
                break
        self.seconds = seconds
        self.health = {chunk.sensor: chunk for chunk in self.chunks if isinstance(chunk, SensorHealth)}
        bodies = [event.body for event in events]
        self.vitals = next((body for body in reversed(bodies) if isinstance(body, Vitals)), Vitals())
        self.reasons = next((body.reasons for body in reversed(bodies) if isinstance(body, Risk)), [])

    def waveforms(self, sensor: str) -> list[Waveform]:
        return [
            chunk for chunk in self.chunks if isinstance(chunk, Waveform) and SENSOR_OF[chunk.kind] == sensor
        ]

    def fault_share(self, sensor: str, fault: Fault) -> float:
        waveforms, counts = self.waveforms(sensor), Counter[int]()
        for waveform in waveforms:
            counts.update(() if waveform.faults is None else waveform.faults.tolist())
        return counts[fault] / max(1, sum(len(waveform.samples) for waveform in waveforms))


def check_sensors(
    config: SensorsConfig,
    board: Board,
    clock: Clock,
    open_sensors: Callable[[SensorsConfig], Source],
    models: Models,
    seconds: float,
) -> Iterator[Check]:
    """Opens each device alone, so that one fault hides no other, then runs those that opened."""
    if not devices(config):
        yield Check("sensors", "fail", "The config names none. `pulsegate init` writes one that does.")
    if isinstance(config.pressure, BluetoothCuffConfig):
        # A paired cuff may send as soon as it is connected, and only once. Any search tries the adapter.
        config = replace(config, pressure=replace(config.pressure, address=_NO_DEVICE))
    for device in devices(config):
        try:
            with closing(Supervisor(device, board, clock)) as supervisor:
                supervisor.open()
                problem = supervisor.health()[0].detail
        except InputError as error:
            problem = str(error)
        if problem:
            yield Check(", ".join(device.sensors), "fail", problem)
            config = replace(config, **dict.fromkeys(device.sensors))
    if not devices(config):
        return

    with closing(open_sensors(config)) as source:
        trial = _Trial(source, models, seconds)
    if config.analog_sensors and (sampler := trial.health.get("sampler")):
        yield _check_priority(sampler)
    judges = {"ecg": _check_ecg, "pulse": _check_pulse, "ultrasonic": _check_ultrasonic}
    judges["pressure"] = _check_mpx5050 if isinstance(config.pressure, Mpx5050Config) else _check_serial_cuff
    if isinstance(config.ecg, PolarH10Config):
        judges["ecg"] = _check_strap
    if isinstance(config.pulse, BluetoothPulseConfig):
        judges["pulse"] = _check_bluetooth_pulse
    if isinstance(config.pressure, BluetoothCuffConfig):
        judges["pressure"] = _check_bluetooth_cuff
    for sensor in (sensor for device in devices(config) for sensor in device.sensors):
        failures = [
            chunk.detail
            for chunk in trial.chunks
            if isinstance(chunk, SensorHealth) and (chunk.sensor, chunk.state) == (sensor, "failed")
        ]
        if failures:
            yield Check(sensor, "fail", failures[-1])
            continue
        if trial.waveforms(sensor):
            yield _check_rate(trial, sensor)
        yield judges[sensor](trial)


def _check_priority(sampler: SensorHealth) -> Check:
    if sampler.state == "failed":
        return Check("sampler", "fail", f"{sampler.detail} Look for the cause in: dmesg")
    if sampler.detail == REALTIME:
        return Check("sampler", "ok", "It has real-time priority.")
    return Check(
        "sampler",
        "warn",
        "Without real-time priority, a busy Pi misses samples. The systemd service has it; for a shell, add "
        "the line 'YOUR_NAME - rtprio 50' to /etc/security/limits.conf, and leave realtime = true.",
    )


def _check_rate(trial: _Trial, sensor: str) -> Check:
    waveforms = trial.waveforms(sensor)
    rate_hz, span_s = waveforms[0].rate_hz, max(trial.seconds, waveforms[-1].end_s) - waveforms[0].start_s
    taken = sum(len(waveform.samples) for waveform in waveforms) * (1 - trial.fault_share(sensor, Fault.GAP))
    missed = max(0.0, 1 - taken / (span_s * rate_hz))
    found = f"{taken / span_s:.1f} of {rate_hz:g} samples a second."
    if missed < _MISSED_WARN:
        return Check(f"{sensor} rate", "ok", found)
    fix = (
        "Give the sampler real-time priority, stop other programs, check the cable, or bring a strap nearer."
    )
    fix = f"{fix} {trial.health[sensor].detail}".strip()
    return Check(f"{sensor} rate", "warn" if missed < _MISSED_FAIL else "fail", f"{found} {fix}")


def _check_ecg(trial: _Trial) -> Check:
    flagged = {"leads_off": Fault.LEADS_OFF, "saturated": Fault.SATURATED}
    reasons = [reason for reason, fault in flagged.items() if trial.fault_share("ecg", fault) > _FAULTY]
    for reason in [*reasons, *trial.reasons]:
        if reason in _FIXES and not (reason == "noise" and _is_flat(trial.waveforms("ecg"))):
            return Check("ecg", "fail", f"{describe(reason)}. {_FIXES[reason]}")
    if not (rate_bpm := trial.vitals.heart_rate_bpm):
        fix = (
            "Put the electrodes on a person, and check the OUTPUT wire, its channel, and that SDN is not low."
        )
        return Check("ecg", "fail", f"No heartbeat shows. {fix}")
    return Check(
        "ecg", "ok", f"A usable ECG, at {rate_bpm:.0f} beats a minute. {trial.health['ecg'].detail}".strip()
    )


def _check_strap(trial: _Trial) -> Check:
    detail = trial.health["ecg"].detail
    if not trial.waveforms("ecg") or trial.waveforms("ecg")[0].start_s > trial.seconds - 10:
        return Check("ecg", "warn", "The strap was slow to connect. Try: pulsegate doctor --seconds 40")
    if not (rate_bpm := trial.vitals.heart_rate_bpm):
        return Check(
            "ecg", "fail", f"No heartbeat shows. Wet the strap's electrodes, and tighten it. {detail}"
        )
    return Check("ecg", _battery_result(detail), f"A usable ECG, at {rate_bpm:.0f} beats a minute. {detail}")


def _check_bluetooth_pulse(trial: _Trial) -> Check:
    found = [f"A pulse of {rate_bpm:.0f} a minute."] if (rate_bpm := trial.vitals.pulse_rate_bpm) else []
    found += [f"SpO2 {chunk.spo2_percent:.0f}%." for chunk in trial.chunks if isinstance(chunk, Oxygen)][-1:]
    detail = trial.health["pulse"].detail
    if not found:
        return Check("pulse", "fail", f"No reading came. Put the sensor on, and keep still. {detail}".strip())
    return Check("pulse", _battery_result(detail), " ".join([*found, detail]))


def _check_bluetooth_cuff(trial: _Trial) -> Check:
    return Check(
        "pressure",
        "warn",
        "Bluetooth works. The cuff was left alone, since it may send each reading only once. "
        "Take one while pulsegate runs, and see that it arrives.",
    )


def _battery_result(detail: str) -> Literal["ok", "warn"]:
    return "warn" if CHANGE_BATTERY in detail else "ok"


def _is_flat(waveforms: list[Waveform]) -> bool:
    """A line with nothing on it but a little noise needs other advice than a noisy ECG."""
    mv_per_unit = waveforms[0].mv_per_unit if waveforms else None
    return mv_per_unit is not None and bool(
        np.ptp(np.concatenate([waveform.samples for waveform in waveforms])) * mv_per_unit < _FLAT_MV
    )


def _check_pulse(trial: _Trial) -> Check:
    if trial.fault_share("pulse", Fault.SATURATED) > _FAULTY:
        return Check(
            "pulse", "fail", "It is saturated. Check its wires, shade it, or lower a MAX30102's led_ma."
        )
    if not (rate_bpm := trial.vitals.pulse_rate_bpm):
        return Check("pulse", "fail", "No pulse shows. Rest a warm fingertip on it lightly, and keep still.")
    readings = [chunk.spo2_percent for chunk in trial.chunks if isinstance(chunk, Oxygen)]
    oxygen = f", and SpO2 {readings[-1]:.0f}% (uncalibrated)" if readings else ""
    return Check(
        "pulse", "ok", f"A pulse of {rate_bpm:.0f} a minute{oxygen}. {trial.health['pulse'].detail}".strip()
    )


def _check_mpx5050(trial: _Trial) -> Check:
    if not trial.waveforms("pressure") or trial.fault_share("pressure", Fault.SATURATED) > _FAULTY:
        return Check(
            "pressure", "fail", "The MPX5050 is out of range. Check its 5 V supply, divider and channel."
        )
    lowest_mmhg = min(float(np.mean(waveform.samples)) for waveform in trial.waveforms("pressure"))
    if abs(lowest_mmhg) > 11:
        fix = "Empty the cuff. If it was empty, check the divider's resistors and the channel."
        return Check("pressure", "fail", f"It never reads nearer to zero than {lowest_mmhg:.0f} mmHg. {fix}")
    return Check("pressure", "ok", "The MPX5050 reads zero with the cuff empty.")


def _check_serial_cuff(trial: _Trial) -> Check:
    if readings := [chunk for chunk in trial.chunks if isinstance(chunk, Pressure)]:
        return Check(
            "pressure", "ok", f"It read {readings[-1].systolic_mmhg:g}/{readings[-1].diastolic_mmhg:g} mmHg."
        )
    if refusal := trial.health["pressure"].detail:
        return Check("pressure", "fail", refusal)
    return Check(
        "pressure",
        "warn",
        "The port opens, but no reading came. Take one during: pulsegate doctor --seconds 90",
    )


def _check_ultrasonic(trial: _Trial) -> Check:
    distances_m = [
        chunk.distance_m for chunk in trial.chunks if isinstance(chunk, Distance) and chunk.distance_m
    ]
    if not distances_m:
        return Check("ultrasonic", "warn", "It works, but hears no echo. Aim it at the person, within 2 m.")
    return Check("ultrasonic", "ok", f"Something is {np.median(distances_m):.2f} m away.")
