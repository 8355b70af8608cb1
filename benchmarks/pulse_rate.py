"""The pulse rate that the Monitor gives, against the ECG recorded beside it.

python -m benchmarks.pulse_rate DATA_FOLDER
"""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import wfdb

from pulsegate.common.arrays import Floats
from pulsegate.gateway.monitor import Event, Models, Monitor, load_models
from pulsegate.gateway.protocol.messages import Risk, Vitals
from pulsegate.sensors.chunks import SignalKind, Waveform

WRONG_FROM = 0.15


def is_for_tuning(name: str) -> bool:
    """BIDMC gives the recordings of one person neighbouring numbers, so it is cut in one place."""
    return int(name[5:]) <= 25 if name.startswith("bidmc") else int(name[1:4]) % 4 < 2


def monitor(kind: SignalKind, samples: Floats, rate_hz: float, models: Models) -> list[Event]:
    running = Monitor(frozenset({kind}), models)
    return running.push(Waveform(kind, 0, rate_hz, samples)) + running.finish()


def unknown_s(events: list[Event], duration_s: float) -> float:
    """The warm-up counts too."""
    risks = [(event.time_s, event.body.level) for event in events if isinstance(event.body, Risk)]
    ends_s = [time_s for time_s, _ in risks[1:]] + [duration_s]
    return sum(end_s - time_s for (time_s, level), end_s in zip(risks, ends_s, strict=True) if level is None)


def rates_bpm(events: list[Event]) -> dict[float, float]:
    vitals = {event.time_s: event.body for event in events if isinstance(event.body, Vitals)}
    return {time_s: rate for time_s, body in vitals.items() if (rate := body.heart_rate_bpm)}


def score(headers: list[Path], models: Models) -> Iterator[tuple[float, float, int, int]]:
    """For each record: all seconds, unknown seconds, rates that the ECG can check, and wrong rates."""
    for header in headers:
        record = wfdb.rdrecord(str(header.with_suffix("")))
        if "PLETH" in record.sig_name:
            pulse = monitor("ppg", record.p_signal[:, record.sig_name.index("PLETH")], record.fs, models)
            truth = rates_bpm(monitor("ecg", record.p_signal[:, 0], record.fs, models))
            errors = [
                math.log(rate / truth[at_s]) for at_s, rate in rates_bpm(pulse).items() if at_s in truth
            ]
            duration_s = record.sig_len / record.fs
            wrong = sum(abs(error) > WRONG_FROM for error in errors)
            yield duration_s, unknown_s(pulse, duration_s), len(errors), wrong


def main(data_dir: Path) -> None:
    models = load_models()
    print(f"{'':20}{'hours':>8}{'unknown':>12}{'wrong':>10}")
    for name in ("bidmc", "cinc2015"):
        for part, tuning in (("tuning", True), ("test", False)):
            headers = [path for path in (data_dir / name).glob("*.hea") if is_for_tuning(path.stem) == tuning]
            total_s, unknown, rates, wrong = np.sum(list(score(headers, models)), axis=0)
            print(f"{name:10}{part:10}{total_s / 3600:8.1f}{unknown / total_s:12.1%}{wrong / rates:10.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
