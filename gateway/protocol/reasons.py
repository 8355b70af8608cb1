"""The one table of built-in reasons. A user's own rules add to them.

To add one, give it the next free LoRa code, and write the decoder anew as `schema.py` says.
"""

from typing import Literal, NamedTuple, NewType

from pulsegate.gateway.protocol.messages import Level

Source = Literal["rhythm", "pressure", "oxygen", "rule", "signal", "watch", "note"]
Unreadable = NewType("Unreadable", str)
"""Why the signal cannot be read."""


class Reason(NamedTuple):
    lora_code: int | None
    """It never changes. None for what is never sent."""
    source: Source
    """What finds it. Among the findings of one source, a high one hides the average ones."""
    level: Level | None
    """The highest that its source gives. Low raises no alarm, and None a technical one."""
    words: str
    hold_s: float = 0
    """How long it must last before it counts."""
    bridge_s: float = 0
    """A shorter break does not end its episode."""
    clear_s: float = 0
    """The evidence against it that clears its alarm, from the end of the episode."""
    relearn_s: float = 0
    """How long its source may need to find it again after a restart or a change of model."""
    hides: tuple[str, ...] = ()
    """What is part of the same event, even at the same level."""
    is_listed: bool = False
    """Whether the Monitor gives out its episodes."""

    @property
    def needs_heart_signal(self) -> bool:
        return self.source == "rhythm"


TABLE: dict[str, Reason] = {}
"""Of two reasons at one level, the earlier is the more urgent."""


def _add(name: str, reason: Reason) -> str:
    TABLE[name] = reason
    return name


def _unreadable(name: str, lora_code: int, words: str) -> Unreadable:
    return Unreadable(_add(name, Reason(lora_code, "signal", None, words)))


_LOW, _AVERAGE, _HIGH = Level

# fmt: off
ASYSTOLE = _add("asystole", Reason(2, "rhythm", _HIGH, "No heartbeat for 4 s", clear_s=8, is_listed=True))
VT_VF = _add("vt_vf", Reason(3, "rhythm", _HIGH, "Ventricular tachycardia or fibrillation",
    bridge_s=2, clear_s=8, hides=("tachycardia",), is_listed=True))
BRADYCARDIA = _add("bradycardia", Reason(4, "rhythm", _HIGH, "Extremely slow heart rate",
    bridge_s=3, clear_s=8, relearn_s=12, is_listed=True))
TACHYCARDIA = _add("tachycardia", Reason(5, "rhythm", _HIGH, "Extremely fast heart rate",
    bridge_s=3, clear_s=8, relearn_s=12, is_listed=True))
PRESSURE_SEVERE = _add("pressure_severe", Reason(6, "pressure", _HIGH, "Blood pressure in the severe band"))
SPO2_SEVERE = _add("spo2_severe", Reason(7, "oxygen", _HIGH, "SpO2 in the severe band"))

VENTRICULAR_RUN = _add("ventricular_run", Reason(36, "rhythm", _AVERAGE, "A short run of ventricular beats",
    clear_s=20, is_listed=True))
AV_BLOCK = _add("av_block", Reason(37, "rhythm", _AVERAGE, "P waves that are not conducted",
    bridge_s=10, clear_s=10, relearn_s=10, is_listed=True))
AF = _add("af", Reason(8, "rhythm", _AVERAGE, "Atrial fibrillation or flutter",
    hold_s=26, bridge_s=5, clear_s=4, relearn_s=15, is_listed=True))
SVT = _add("svt", Reason(38, "rhythm", _AVERAGE, "Supraventricular tachycardia",
    clear_s=20, relearn_s=15, is_listed=True))
PAUSE = _add("pause", Reason(9, "rhythm", _AVERAGE, "A pause of 3 s", clear_s=20, is_listed=True))
FREQUENT_ECTOPY = _add("frequent_ectopy", Reason(10, "rhythm", _AVERAGE, "Frequent ectopic beats",
    bridge_s=20, clear_s=4, relearn_s=60, is_listed=True))
IRREGULAR_PULSE = _add("irregular_pulse", Reason(33, "rhythm", _AVERAGE,
    "An irregular pulse, with no ECG to tell why", bridge_s=15, clear_s=4, relearn_s=30))
HEART_RATE_LOW = _add("heart_rate_low", Reason(11, "rule", _AVERAGE, "Heart rate under this person's limit"))
HEART_RATE_HIGH = _add("heart_rate_high", Reason(12, "rule", _AVERAGE, "Heart rate over this person's limit"))
PRESSURE_LOW = _add("pressure_low", Reason(13, "pressure", _AVERAGE,
    "Blood pressure under this person's limit"))
PRESSURE_HIGH = _add("pressure_high", Reason(14, "pressure", _AVERAGE,
    "Blood pressure over this person's limit"))
SPO2_LOW = _add("spo2_low", Reason(15, "oxygen", _AVERAGE, "SpO2 under this person's limit"))
_add("spo2_falling", Reason(31, "rule", _AVERAGE, "SpO2 is falling towards the limit"))
_add("early_warning", Reason(32, "rule", _AVERAGE, "Several vitals together score 5 or more on NEWS2"))
WINDOW_MODEL = _add("window_model", Reason(16, "rhythm", _HIGH,
    "The window model rates the rhythm as abnormal"))

WARMING_UP = _unreadable("warming_up", 17, "Warming up")
LEADS_OFF = _unreadable("leads_off", 18, "An electrode is off")
SATURATED = _unreadable("saturated", 19, "The amplifier is saturated")
MAINS_HUM = _unreadable("mains_hum", 20, "Mains hum hides the ECG")
REPEATING = _unreadable("repeating", 35, "The samples repeat exactly, as from a stuck buffer")
NOISE = _unreadable("noise", 21, "The signal is too noisy")
NO_DATA = _unreadable("no_data", 22, "No samples are arriving")
DROPOUT = _unreadable("dropout", 39, "The ECG has faded out; an electrode may be loose")
FLAT_ECG = _unreadable("flat_ecg", 23, "The ECG shows no beats, but there is a pulse")
NO_PULSE = _unreadable("no_pulse", 24, "The pulse sensor sees no pulse")
NO_READING = _unreadable("no_reading", 34, "No recent blood pressure reading")
MODEL_FAILED = _unreadable("model_failed", 25, "The ECG model is not running")
UNUSABLE = _add("unusable", Reason(None, "signal", _LOW, "Unusable", is_listed=True))
NO_SIGNAL = _add("no_signal", Reason(26, "watch", None, "No usable signal for too long", clear_s=8))

MOVEMENT = _add("movement", Reason(27, "note", None, "The person is moving"))
ABSENT = _add("absent", Reason(28, "note", None, "Nobody is in front of the sensor"))
PULSE_DISAGREES = _add("pulse_disagrees", Reason(29, "note", None, "ECG and pulse give different rates"))
_add("no_airtime", Reason(30, "note", None, "No airtime"))
# fmt: on


def about(name: str) -> Reason:
    """Its row of the table. Any other name is that of a user's rule."""
    return TABLE.get(name) or Reason(None, "rule", None, name.replace("_", " ").capitalize())


def describe(name: str) -> str:
    """A reason in words."""
    return about(name).words
