"""Samples that a program hands over, checked and made into tracks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, get_args

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import Channel
from pulsegate.recordings.limits import check_sampling
from pulsegate.recordings.recording import Track
from pulsegate.sensors.chunks import SignalKind
from pulsegate.sensors.text.names import named_kind

KINDS: tuple[SignalKind, ...] = get_args(SignalKind)
Rates = float | Mapping[str, float]


@dataclass(frozen=True)
class Signal:
    kind: SignalKind
    rate_hz: float
    mv_per_unit: float | None

    @classmethod
    def checked(cls, kind: Any, rate_hz: Any, unit: str | None) -> "Signal":
        if kind not in KINDS:
            raise InputError(f"`kind=` must be one of {', '.join(KINDS)}, not {kind!r}.")
        if rate_hz is None:
            raise InputError("samples need `rate_hz=`, how many of them there are in a second.")
        if not isinstance(rate_hz, Real) or not 0 < float(rate_hz) < math.inf:
            raise InputError(f"`rate_hz=` must be a positive number of samples a second, not {rate_hz!r}.")
        check_sampling(kind, float(rate_hz), 1)
        mv_per_unit = Channel(1, unit=str(unit)).mv_per_unit
        if unit is not None and mv_per_unit is None:
            raise InputError(
                f"the unit must be V, mV or uV, not {unit!r}. Leave it out for a converter's counts."
            )
        return cls(kind, float(rate_hz), mv_per_unit if kind == "ecg" else None)

    def track(self, samples: Floats) -> Track:
        check_sampling(self.kind, self.rate_hz, len(samples))
        return Track(
            kind=self.kind,
            rate_hz=self.rate_hz,
            length=len(samples),
            read=lambda first, stop: (samples[first:stop], None),
            mv_per_unit=self.mv_per_unit,
        )


def by_kind(source: Any, kind: str | None) -> dict[Any, Any]:
    """The signals of a dict or a DataFrame by what their names say, with the ECG first; or the one signal."""
    if not (isinstance(source, Mapping) or hasattr(source, "columns")):
        return {kind or "ecg": source}
    names = list(source)
    kinds = [named[1] if (named := named_kind(str(name))) else None for name in names]
    if len(names) == 1:
        return {kind or kinds[0] or "ecg": source[names[0]]}
    found = {each: [name for name, own in zip(names, kinds, strict=True) if own == each] for each in KINDS}
    found = {each: own for each, own in found.items() if own and kind in (None, each)}
    if not found or max(map(len, found.values())) > 1 or (isinstance(source, Mapping) and None in kinds):
        raise InputError(
            f"name the signals {', '.join(KINDS)}, with one of each at most. They are named {names[:12]}."
        )
    return {each: source[own[0]] for each, own in found.items()}


def rate_of(kind: str, rate_hz: Rates | None) -> float | None:
    return by_kind(rate_hz, None).get(kind) if isinstance(rate_hz, Mapping) else rate_hz


def as_samples(values: Any) -> Floats:
    """A copy, in one dimension. What is None, masked or not finite is a gap."""
    try:
        if hasattr(values, "to_numpy"):  # pandas' own mark for a missing value is no float.
            values = values.to_numpy(na_value=np.nan) if np.any(values.isna()) else values.to_numpy()
        if (
            given := np.ma.asarray(values) if np.ma.isMaskedArray(values) else np.asarray(values)
        ).dtype.kind in "cmM":
            raise TypeError(f"they are of type {given.dtype}")
        with np.errstate(over="ignore"):
            samples: Floats = np.ma.filled(given.astype(np.float32), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"the samples must be a row of real numbers: {error}") from error
    if sum(size > 1 for size in samples.shape) > 1:
        raise InputError(
            f"the samples have the shape {samples.shape}, which is several signals. "
            'Give one, like samples[:, 0], or name them, like {"ecg": ..., "ppg": ...}.'
        )
    return samples.ravel()
