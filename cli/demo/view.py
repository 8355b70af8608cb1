"""What `demo` and `live` show: a live panel in a terminal, and a line for each change anywhere."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from pulsegate.cli.demo.trace import draw_trace
from pulsegate.common.arrays import Floats
from pulsegate.gateway.daemon import Daemon
from pulsegate.gateway.monitor import Event
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.messages import Alarm, Risk, Strip, Symptom, Vitals
from pulsegate.gateway.protocol.reasons import describe
from pulsegate.sensors.chunks import Chunk, Waveform

TRACE_S = 5.0
TRACE_ROWS = {"ecg": 7, "ppg": 2}
ECG_MIN_SPAN_MV = 1.0
FRAMES_PER_S = 8
COLOURS = {"low": "green", "average": "yellow", "high": "red", "unknown": "blue"}


class View(Part):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._risk: Risk | None = None
        self._vitals = Vitals()
        self._traces: dict[str, tuple[Floats, float]] = {}
        self._live: Live | None = None

    def start(self, daemon: Daemon) -> None:
        self._daemon = daemon
        if self._console.is_interactive and self._console.encoding.startswith("utf"):
            self._live = Live(
                console=self._console, get_renderable=self._panel, refresh_per_second=FRAMES_PER_S
            )
            self._live.start()

    def on_events(self, events: Sequence[Event]) -> None:
        for event in events:
            match event.body:
                case Vitals():
                    self._vitals = event.body
                case Alarm(state=state, reason=reason):
                    self._say(event.time_s, Text(f"alarm {state}: {describe(reason)}", "bold"))
                case Strip(symptom=Symptom(offset_s=0, note=note)):
                    self._say(event.time_s, Text(f"symptom marked: {note}".removesuffix(": ")))
                case Risk(label=label, reasons=reasons):
                    if not self._risk or (label, reasons) != (self._risk.label, self._risk.reasons):
                        self._say(event.time_s, _level(event.body))
                    self._risk = event.body

    def on_chunk(self, chunk: Chunk) -> None:
        if self._live and isinstance(chunk, Waveform) and chunk.kind in TRACE_ROWS:
            length = round(TRACE_S * chunk.rate_hz)
            before, _ = self._traces.get(chunk.kind) or (np.full(length, np.nan), 0)
            samples = chunk.samples if chunk.faults is None else np.where(chunk.faults, np.nan, chunk.samples)
            min_span = ECG_MIN_SPAN_MV / chunk.mv_per_unit if chunk.mv_per_unit else 0.0
            self._traces[chunk.kind] = np.append(before, samples)[-length:], min_span

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _say(self, time_s: float, text: Text) -> None:
        self._console.print(Text(f"{time_s:6.1f} s  ") + text, soft_wrap=True)

    def _panel(self) -> Panel:
        lines = [_level(self._risk) if self._risk else Text(), _readings(self._vitals)]
        for kind, rows in TRACE_ROWS.items():
            if kind in self._traces:
                samples, min_span = self._traces[kind]
                drawn = draw_trace(samples, max(self._console.width - 4, 1), rows, min_span)
                lines += [Text(row, "green" if kind == "ecg" else "cyan", no_wrap=True) for row in drawn]
        return Panel(
            Group(*lines),
            title=f"{self._daemon.device}, {self._daemon.signal_s:.0f} s",
            subtitle=("Simulated. " if self._daemon.origin == "simulated" else "")
            + "Not a medical device. Ctrl-C stops.",
            border_style=COLOURS[self._risk.label] if self._risk else "none",
        )


def _level(risk: Risk) -> Text:
    reasons = "; ".join(map(describe, risk.reasons))
    return Text.assemble((f"{risk.label:7}", f"bold {COLOURS[risk.label]}"), f" {reasons}")


def _readings(vitals: Vitals) -> Text:
    def shown(value: float | None) -> str:
        return "--" if value is None else f"{value:.0f}"

    presence = {True: "   present", False: "   absent", None: ""}[vitals.present]
    return Text(
        f"Heart {shown(vitals.heart_rate_bpm)} bpm   Pulse {shown(vitals.pulse_rate_bpm)} bpm   "
        f"SpO2 {shown(vitals.spo2_percent)}%   "
        f"{shown(vitals.systolic_mmhg)}/{shown(vitals.diastolic_mmhg)} mmHg{presence}"
    )
