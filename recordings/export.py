"""Writing a recording as EDF+, WFDB or CSV, with its gaps and annotations."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pulsegate.common.arrays import Floats, Ints
from pulsegate.common.errors import InputError
from pulsegate.recordings.annotations import Annotations, write_wfdb_annotations
from pulsegate.recordings.csv_rows import csv_rows
from pulsegate.recordings.recording import BLOCK_S, FAULT_NAMES, Faults, Mark, Recording, Track
from pulsegate.sensors.chunks import Fault, Oxygen, Pressure

_LABELS = {"ecg": "ECG", "ppg": "PLETH", "cuff": "Cuff"}
_MISSING, _TOP = -32768, 32767


class _Column:
    """A track in its physical unit, on the grid that all signals of an export share."""

    def __init__(self, track: Track, rate_hz: float, length: int) -> None:
        self._track, self._rate_hz, self._length = track, rate_hz, length
        self.kind, self.label = track.kind, _LABELS[track.kind]
        self.unit = "mmHg" if track.kind == "cuff" else "mV" if track.mv_per_unit else "NU"
        self.fault_marks: list[Mark] = []
        self.low, self.high = math.inf, -math.inf
        self._survey()

    def blocks(self) -> Iterator[tuple[Floats, Faults]]:
        """Samples, NaN wherever there is a fault, and the faults."""
        track, size = self._track, math.ceil(BLOCK_S * self._rate_hz)
        for first in range(0, self._length, size):
            times_s = np.arange(first, min(first + size, self._length)) / self._rate_hz
            source = track.between(times_s[0] - 2 / track.rate_hz, times_s[-1] + 2 / track.rate_hz)
            faults = np.zeros(len(source.samples), np.uint8) if source.faults is None else source.faults
            faults = np.where((faults == 0) & ~np.isfinite(source.samples), Fault.GAP, faults)
            # A missing sample on either side stands for the time before and after the track.
            faults = np.pad(faults, 1, constant_values=Fault.GAP).astype(np.uint8)
            values = np.where(faults, np.nan, np.pad(source.samples, 1).astype(np.float64))
            at = np.clip(((times_s - source.start_s) * track.rate_hz).round(5) + 1, 0, len(values) - 1)
            below, above = np.floor(at).astype(int), np.ceil(at).astype(int)
            samples = values[below] + (values[above] - values[below]) * (at - below)
            yield samples * (track.mv_per_unit or 1), np.maximum(faults[below], faults[above])

    def digital_blocks(self) -> Iterator[Ints]:
        """16-bit samples over the signal's own range, with the lowest value kept for "missing"."""
        for samples, faults in self.blocks():
            scaled = np.round((samples - self.low) * self.gain) - _TOP
            yield np.where(faults, _MISSING, np.clip(scaled, -_TOP, _TOP)).astype("<i2")

    @property
    def gain(self) -> float:
        return 2 * _TOP / (self.high - self.low)

    def _survey(self) -> None:
        first, began, current = 0, 0, 0
        for samples, faults in self.blocks():
            if not faults.all():
                self.low = min(self.low, float(np.nanmin(samples)))
                self.high = max(self.high, float(np.nanmax(samples)))
            for change in np.flatnonzero(np.diff(faults, prepend=current)).tolist():
                self._mark(current, began, first + change)
                began, current = first + change, int(faults[change])
            first += len(faults)
        self._mark(current, began, first)
        if not self.low < self.high:
            self.low, self.high = (
                (0.0, 1.0) if self.low > self.high else (self.low, self.low + abs(self.low) + 1)
            )

    def _mark(self, fault: int, first: int, stop: int) -> None:
        if fault:
            text = f"{self.kind} {FAULT_NAMES.get(fault, 'gap')}"
            self.fault_marks.append(
                Mark(float(first / self._rate_hz), text, float((stop - first) / self._rate_hz))
            )


def check_target(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: name the output .edf for EDF+, .hea for WFDB or .csv for CSV.")
    if path.suffix.lower() == ".hea" and (
        path.suffix != ".hea" or not re.fullmatch(r"[-\w]+", path.stem, re.ASCII)
    ):
        raise InputError(
            f"{path}: a WFDB record's name holds only letters, digits, - and _, and ends in .hea."
        )


def files_of(path: Path) -> list[Path]:
    """Every file that an export to `path` writes."""
    more = {".hea": [".dat", ".pg"], ".csv": [".annotations.csv"]}.get(path.suffix.lower(), [])
    return [path, *(path.with_suffix(suffix) for suffix in more)]


def export(recording: Recording, annotations: Annotations, path: Path) -> None:
    """The format follows from the suffix. Slower signals are interpolated to the rate of the fastest.

    EDF and WFDB know no time zones, so the start is written by the clock of the recording's own.
    """
    check_target(path)
    marks = [*annotations.marks, *recording.marks, *_reading_marks(recording)]
    annotations = replace(annotations, marks=marks)
    rate_hz = max(track.rate_hz for track in recording.tracks)
    _WRITERS[path.suffix.lower()](
        recording, rate_hz, round(recording.duration_s * rate_hz), annotations, path
    )


def _reading_marks(recording: Recording) -> Iterator[Mark]:
    for start_s in np.arange(0, recording.duration_s, BLOCK_S).tolist():
        for reading in recording.readings(start_s, start_s + BLOCK_S):
            if isinstance(reading, Pressure):
                yield Mark(
                    reading.time_s, f"pressure {reading.systolic_mmhg:.0f}/{reading.diastolic_mmhg:.0f} mmHg"
                )
            elif isinstance(reading, Oxygen):
                yield Mark(reading.time_s, f"SpO2 {reading.spo2_percent:.0f}% uncalibrated")


def _with_beats(annotations: Annotations, columns: list[_Column]) -> list[Mark]:
    beats = map(Mark, annotations.beat_times_s, annotations.beat_labels)
    faults = (mark for column in columns for mark in column.fault_marks)
    return sorted([*beats, *annotations.marks, *faults], key=lambda mark: mark.time_s)


def _write_csv(
    recording: Recording, rate_hz: float, length: int, annotations: Annotations, path: Path
) -> None:
    columns = [_Column(track, rate_hz, length) for track in recording.tracks]
    first = 0
    with path.open("wb") as file:
        for blocks in zip(*(column.blocks() for column in columns), strict=True):
            table = {"time_s": (np.arange(first, first + len(blocks[0][0])) / rate_hz).round(6)}
            for column, (samples, faults) in zip(columns, blocks, strict=True):
                table[column.kind + ("" if column.unit == "NU" else f"_{column.unit}")] = samples.astype(
                    np.float32
                )
                if column.kind == "ecg":
                    table["leads_off"] = (faults == Fault.LEADS_OFF).astype(np.uint8)
            if first == 0:
                file.write(f"{','.join(table)}\n".encode())
            file.write(csv_rows(table.values()))
            first += len(table["time_s"])
    with files_of(path)[1].open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time_s", "duration_s", "text"])
        for mark in _with_beats(annotations, columns):
            duration = "" if mark.duration_s is None else f"{mark.duration_s:.3f}"
            # A leading sign would make a spreadsheet run the text as a formula.
            writer.writerow([f"{mark.time_s:.3f}", duration, re.sub(r"^(?=[-+=@\s])", "'", mark.text)])


def _write_edf(
    recording: Recording, rate_hz: float, length: int, annotations: Annotations, path: Path
) -> None:
    import edfio

    per_record, record_s = _edf_record(rate_hz)
    padded = math.ceil(length / per_record) * per_record
    columns = [_Column(track, rate_hz, padded) for track in recording.tracks]
    signals = []
    for column in columns:
        # EDF states the range in eight characters, so it is rounded before the samples are scaled to it.
        decimals = 5 - len(str(int(max(abs(column.low), abs(column.high)))))
        column.low = math.floor(column.low * 10**decimals) / 10**decimals
        column.high = math.ceil(column.high * 10**decimals) / 10**decimals
        signals.append(
            edfio.EdfSignal.from_digital(
                np.maximum(np.concatenate(list(column.digital_blocks())), -_TOP),
                per_record / record_s,
                label=column.label,
                physical_dimension=column.unit,
                physical_range=(column.low, column.high),
                digital_range=(-_TOP, _TOP),
            )
        )
    started = recording.started and recording.started.replace(microsecond=0)
    known = started if started and 1985 <= started.year <= 2084 else None
    edfio.Edf(
        signals,
        recording=edfio.Recording(startdate=known.date() if known else None, equipment_code="pulsegate"),
        starttime=known.time() if known else recording.time_of_day,
        data_record_duration=record_s,
        annotations=[
            edfio.EdfAnnotation(
                round(mark.time_s, 5), mark.duration_s and round(mark.duration_s, 5), mark.text
            )
            for mark in _with_beats(annotations, columns)
        ],
    ).write(path)


def _edf_record(rate_hz: float) -> tuple[int, float]:
    """A whole number of samples, and the time that they take in eight characters, closest to the rate."""
    candidates = [(count, round(count / rate_hz, 6)) for count in range(round(rate_hz), round(2 * rate_hz))]
    return min(candidates, key=lambda record: round(abs(record[0] / record[1] / rate_hz - 1), 10))


def _write_wfdb(
    recording: Recording, rate_hz: float, length: int, annotations: Annotations, path: Path
) -> None:
    columns = [_Column(track, rate_hz, length) for track in recording.tracks]
    sums, firsts = np.zeros(len(columns), np.int64), None
    with path.with_suffix(".dat").open("wb") as file:
        for blocks in zip(*(column.digital_blocks() for column in columns), strict=True):
            frames = np.column_stack(blocks)
            firsts = frames[0] if firsts is None else firsts
            sums += frames.sum(axis=0)
            file.write(frames.tobytes())
    assert firsts is not None
    started = f" {recording.time_of_day:%H:%M:%S}" if recording.time_of_day else ""
    if recording.started:
        started = f" {recording.started:%H:%M:%S %d/%m/%Y}"
    lines = [f"{path.stem} {len(columns)} {rate_hz:.12g} {length}{started}"]
    for column, first, total in zip(columns, firsts, sums.astype(np.int16), strict=True):
        baseline = round(-_TOP - column.low * column.gain)
        scale = f"{column.gain:.12g}({baseline})/{column.unit}"
        lines.append(f"{path.stem}.dat 16 {scale} 16 0 {first} {total} 0 {column.label}")
    path.write_text("\n".join([*lines, ""]), encoding="ascii")
    marks = [*annotations.marks, *(mark for column in columns for mark in column.fault_marks)]
    write_wfdb_annotations(replace(annotations, marks=marks), rate_hz, files_of(path)[2])


_WRITERS: dict[str, Callable[[Recording, float, int, Annotations, Path], None]] = {
    ".edf": _write_edf,
    ".hea": _write_wfdb,
    ".csv": _write_csv,
}
