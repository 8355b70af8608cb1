"""Puts a window's numbers into the fields of messages."""

from typing import Any

from pulsegate.gateway.monitor.ecg_channel import Window
from pulsegate.gateway.monitor.setup import Models
from pulsegate.gateway.protocol.messages import ModelOutput

_BY_LEVEL = {"low": ("sinus", "other"), "average": ("af", "svt", "av_block"), "high": ("ventricular",)}
_FROM_BEATS = ("sdnn_ms", "rmssd_ms", "pnn50_percent", "ectopic_percent", "breathing_rate_per_min")


def window_vitals(window: Window | None, has_beats: bool, is_unusable: bool) -> dict[str, Any]:
    """What was measured from beats is left out once the beats are gone."""
    if window is None or "quality" not in window.values:
        return {}
    measured = {
        name: round(window.values[name], 1) for name in _FROM_BEATS if has_beats and name in window.values
    }
    if "sdnn_ms" not in measured:  # The rhythm is not sinus.
        measured.pop("pnn50_percent", None)
    # The network scores noise, and an electrode that is off makes none.
    return measured | {"ecg_quality": 0.0 if is_unusable else round(window.values["quality"], 2)}


def model_outputs(models: Models, window: Window | None, usable: bool) -> list[ModelOutput]:
    ecg_output = window_output = None
    if window and usable and "quality" in window.values:
        values = window.values
        ecg_output = {"vt_vf": round(values["vt_vf_recent"], 3), "noise": round(1 - values["quality"], 3)}
        if "af_recent" in values:  # Without beats these two have no value, which is not zero.
            ecg_output["af"] = round(values["af_recent"], 3)
            ecg_output["ectopic"] = round(values["ectopic_percent"] / 100, 3)
        if window.names:
            levels = {level: sum(window.names[name] for name in names) for level, names in _BY_LEVEL.items()}
            window_output = {name: round(share, 3) for name, share in (levels | window.names).items()}
    return [
        ModelOutput(bundle.manifest.name, bundle.manifest.version, output)
        for bundle, output in ((models.ecg, ecg_output), (models.window, window_output))
        if bundle
    ]
