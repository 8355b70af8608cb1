"""Recordings through the Monitor."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pulsegate.analysis.clock import When
from pulsegate.analysis.collector import Collector
from pulsegate.analysis.pressures import analyze_history
from pulsegate.analysis.result import Analysis
from pulsegate.analysis.series import Series
from pulsegate.analysis.sources import SUFFIXES
from pulsegate.common.errors import InputError
from pulsegate.gateway.monitor import Models, Monitor, MonitorSettings, load_models
from pulsegate.recordings import AskedKind, recordings_in
from pulsegate.recordings.recording import Opener, moved
from pulsegate.sensors.chunks import Waveform

SHORTEST_S = 5.0
models_in = cache(partial(load_models, without_bad_diseases=True))
"""An analysis has no background risk, so a table bundle that a device would refuse only gets a note."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How files are read."""

    kind: AskedKind | None = None
    channel: str | int | None = None
    rate_hz: float | None = None
    start: When | None = None
    end: When | None = None

    def openers(
        self, file: str | Path, on_progress: Callable[[float], None] = lambda share: None
    ) -> list[Opener]:
        if Path(file).is_dir():
            raise InputError(
                f"{file}: it holds no recording. Their names end in {', '.join(sorted(SUFFIXES))}."
            )
        return recordings_in(
            file, kind=self.kind, channel=self.channel, rate_hz=self.rate_hz, on_progress=on_progress
        )

    @contextmanager
    def one(self, opener: Opener) -> Iterator[Series]:
        with opener() as recording:
            yield Series.of(recording).window(self.start, self.end)

    @contextmanager
    def joined(self, files: Sequence[str | Path]) -> Iterator[Series]:
        with ExitStack() as stack:
            recordings = {}
            for file in dict.fromkeys(map(str, files)):
                openers = self.openers(file)
                for number, opener in enumerate(openers, 1):
                    name = f"{file}, recording {number}" if len(openers) > 1 else file
                    recordings[name] = stack.enter_context(opener())
            yield Series.joined(recordings).window(self.start, self.end)


def settings_in(config: Path) -> MonitorSettings:
    """The limits, profile and rules of a gateway's config."""
    from pulsegate.gateway.config import load_config
    from pulsegate.gateway.risk import load_rules

    found = load_config(config)
    return MonitorSettings(limits=found.limits, profile=found.profile, rules=load_rules(found.rules_file))


def analyze_series(
    series: Series,
    models: Models,
    *,
    name: str = "",
    settings: MonitorSettings | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Analysis:
    settings = settings or MonitorSettings()
    if series.parts[0].recording.pressures:
        return analyze_history(series, models, name, settings)
    collector, first_s, last_s = Collector(), series.parts[0].offset_s, series.parts[-1].end_s
    for parts in series.sittings():
        signals, origin_s = parts[0].recording.signals, parts[0].offset_s
        monitor, length_s = Monitor(signals, models, settings, is_live=False), parts[-1].end_s - origin_s
        collector.begin(origin_s)
        for part in parts:
            for chunk in part.recording:
                collector.add(monitor.push(moved(chunk, part.offset_s - origin_s)), length_s)
                if isinstance(chunk, Waveform):
                    on_progress((part.offset_s + chunk.end_s - first_s) / (last_s - first_s))
        collector.add(monitor.finish(), length_s)
        kind = "ecg" if "ecg" in signals else parts[0].recording.kind
        if any(beat.is_averaged for part in parts for beat in part.recording.beats):
            kind = "ppg"  # Beats that are spaced by a mean rate give no more than a pulse does: no HRV.
        collector.end(length_s, kind, monitor.summary())
    return collector.analysis(series, name, models)


def refuse_if_too_short(analysis: Analysis) -> None:
    """A few seconds that show nothing must not read as "no heartbeat"."""
    shows_nothing = analysis.heart_rate_bpm is None and all(change.level is None for change in analysis.risk)
    if shows_nothing and analysis.duration_s < SHORTEST_S:
        raise InputError(
            f"{analysis.file}: it lasts {analysis.duration_s:.1f} s, too short to show a heart rate. "
            "Record 10 s or more, or check `rate_hz=`."
        )
