"""`pulsegate.Result`: an analysis, for scripts and notebooks."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from pulsegate.analysis import wording
from pulsegate.analysis.clock import Clock, When
from pulsegate.analysis.result import Analysis
from pulsegate.analysis.series import Series
from pulsegate.analysis.tables import tables_of
from pulsegate.common.errors import InputError, writing_to
from pulsegate.gateway.protocol.messages import LABELS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SIDE_BY_SIDE = "display: inline-table; vertical-align: top; margin-right: 2em"


class Figures(dict[str, Any]):
    """A dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no figure {name!r}, only {', '.join(self)}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*self, *super().__dir__()]


class Result:
    """What `analyze` found. Times are seconds from the first sample, and rates are beats a minute.

    Attributes
    ----------
    heart_rate_bpm : float or None
        The mean over the usable stretches.
    rhythm : {"normal", "af", "other", "unusable"}
    duration_s : float
    summary : dict or None
        What a Holter report counts, such as `af_percent` and `v_beats`. Its keys are attributes too.
    hrv : dict or None
        `sdnn_ms`, `rmssd_ms`, `lf_ms2` and others, over normal sinus beats; None where there are too few.
    notes : list of str
        What was picked, assumed or repaired in a file.

    Examples
    --------
    >>> result = pulsegate.analyze("100.hea")
    >>> print(result)
    >>> result.beats.label.value_counts()
    >>> result.report("100.html")
    """

    def __init__(
        self, analysis: Analysis, opened: Callable[[], AbstractContextManager[Series | None]]
    ) -> None:
        self._analysis, self._opened = analysis, opened
        self.heart_rate_bpm, self.rhythm = analysis.heart_rate_bpm, analysis.rhythm
        self.duration_s, self.notes = analysis.duration_s, analysis.notes
        self.summary = Figures(msgspec.structs.asdict(analysis.summary)) if analysis.summary else None
        self.hrv = Figures(msgspec.structs.asdict(analysis.hrv)) if analysis.hrv else None

    @cached_property
    def beats(self) -> pd.DataFrame:
        """`time_s` and `label`: N normal, S supraventricular, V ventricular, or Q for can't tell."""
        return self._frame("beats")

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """`kind`, `start_s`, `end_s` (NaN if still open), `raised_s`, `beats`, and the three rates."""
        return self._frame("episodes")

    @cached_property
    def hours(self) -> pd.DataFrame:
        """The summary and HRV of each hour."""
        return self._frame("hours")

    @cached_property
    def days(self) -> pd.DataFrame:
        """The summary and HRV of each day."""
        return self._frame("days")

    @cached_property
    def risk(self) -> pd.DataFrame:
        """Each stretch at one level: `start_s`, `end_s`, `label`, and the `reasons` given in it."""
        import pandas as pd

        spans = self._analysis.risk_spans()
        rows = [(change.time_s, end_s, LABELS[change.level], change.reasons) for change, end_s in spans]
        return pd.DataFrame(rows, columns=["start_s", "end_s", "label", "reasons"])

    def to_dict(self) -> dict[str, Any]:
        """What `pulsegate analyze --json` prints, as plain dicts and lists."""
        return msgspec.json.decode(msgspec.json.encode(self._analysis), type=dict[str, Any])

    def plot(self, start: When | None = None, end: When | None = None) -> Figure:
        """Draw the signal with its beats, and below it the whole recording's rate and episodes.

        Parameters
        ----------
        start, end : float or str, optional
            The part of the signal to show, as for `analyze`, and 10 minutes at most. By default it is
            10 s, from just before the most serious episode.

        Examples
        --------
        >>> result.plot(start=60, end=75).savefig("minute.png")
        """
        from pulsegate.analysis.plot import plot

        clock = Clock.of(self._analysis)
        start_s = None if start is None else clock.parse(start)
        end_s = None if end is None else clock.parse(end, after_s=start_s or 0)
        with self._opened() as series:
            return plot(self._analysis, series, start_s, end_s)

    def report(self, path: str | Path, name: str | None = None) -> None:
        """Write the Holter report.

        Parameters
        ----------
        path : path
            The page to write. It must end in .html.
        name : str, optional
            What stands at the top of every printed page; by default the file's name.

        Examples
        --------
        >>> result.report("night.html", name="Home 1")
        """
        from pulsegate.analysis.report import render_page, render_section

        if (path := Path(path)).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"a report's name ends in .html, and {path} does not.")
        with self._opened() as series:
            section = render_section(self._analysis, series, name or Path(wording.title(self._analysis)).name)
        with writing_to(path):
            path.write_text(render_page([section]), encoding="utf-8", errors="replace")

    def compare(self, reference: Any, labels: Any = None, tolerance_s: float = 0.15) -> pd.DataFrame:
        """Score the beats and episodes against reference annotations, as `pulsegate score` does.

        Parameters
        ----------
        reference : path or array-like
            An annotation file, such as "100.atr" or a table; or the times of the true beats, in seconds.
        labels : sequence of str, optional
            With times, each beat's WFDB symbol, such as N, A or V.
        tolerance_s : float
            How far apart two beats may be and still be the same.

        Returns
        -------
        DataFrame
            A row for `all` beats and, as far as the reference tells, for `N`, `S` and `V`, for each kind of
            episode, such as `af`, and for its seconds, such as `af_s`. The columns are `reference`, `found`,
            `missed` and `false`, and from 0 to 1 `sensitivity`, `positive_predictivity` and `f1`.

        Examples
        --------
        >>> result.compare("100.atr").loc["V", "sensitivity"]
        """
        import pandas as pd

        from pulsegate.analysis.comparison import score
        from pulsegate.recordings.reference import Reference, read_reference

        if isinstance(reference, str | os.PathLike):
            true = read_reference(Path(reference), rate_hz=self._analysis.rate_hz)
        else:
            true = Reference.of_beats(reference, labels)
        scored = score(self._analysis, true, tolerance_s=tolerance_s)
        tallies = scored.beats | scored.episodes | {f"{kind}_s": one for kind, one in scored.seconds.items()}
        return pd.DataFrame(map(msgspec.structs.asdict, tallies.values()), index=list(tallies), dtype=float)

    def __repr__(self) -> str:
        return wording.summary(self._analysis)

    def _repr_html_(self) -> str:
        analysis = self._analysis
        found = (
            f"<li><b>{escape(first)}</b> {escape(rest)}</li>" for _, first, rest in wording.findings(analysis)
        )
        tables = (
            f'<table style="{_SIDE_BY_SIDE}"><caption>{name}</caption>'
            + "".join(f"<tr><th>{key}</th><td>{escape(text)}</td></tr>" for key, text in rows.items())
            + "</table>"
            for name, rows in wording.summary_tables(analysis).items()
        )
        heading = f"<p><b>{escape(wording.title(analysis))}</b>: {escape(wording.subtitle(analysis))}</p>"
        return f"{heading}<ul>{''.join(found)}</ul>{''.join(tables)}"

    def _frame(self, name: str) -> pd.DataFrame:
        import pandas as pd

        columns, rows = tables_of(self._analysis)[name]
        frame = pd.DataFrame(list(rows), columns=columns)
        # A column with no value at all is still one of numbers.
        words = ("label", "kind", "start")
        return frame.astype(
            {key: float for key in columns if key not in words and frame[key].dtype == object}
        )
