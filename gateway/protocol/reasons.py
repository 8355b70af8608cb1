"""The built-in reasons for a level, and what each means. A user's own rules add to them."""

HIGH = {
    "asystole": "No heartbeat for 4 s",
    "vt_vf": "Ventricular tachycardia or fibrillation",
    "bradycardia": "Extremely slow heart rate",
    "tachycardia": "Extremely fast heart rate",
    "pressure_severe": "Blood pressure in the severe band",
    "spo2_severe": "SpO2 in the severe band",
}
AVERAGE = {
    "af": "Atrial fibrillation or flutter",
    "pause": "A pause of 3 s",
    "frequent_ectopy": "Frequent ectopic beats",
    "irregular_pulse": "An irregular pulse, with no ECG to tell why",
    "heart_rate_low": "Heart rate under this person's limit",
    "heart_rate_high": "Heart rate over this person's limit",
    "pressure_low": "Blood pressure under this person's limit",
    "pressure_high": "Blood pressure over this person's limit",
    "spo2_low": "SpO2 under this person's limit",
    "spo2_falling": "SpO2 is falling towards the limit",
    "early_warning": "Several vitals together score 5 or more on NEWS2",
    "window_model": "The window model rates the rhythm as abnormal",
}
UNKNOWN = {
    "warming_up": "Warming up",
    "leads_off": "An electrode is off",
    "saturated": "The amplifier is saturated",
    "mains_hum": "Mains hum hides the ECG",
    "noise": "The signal is too noisy",
    "no_data": "No samples are arriving",
    "flat_ecg": "The ECG shows no beats, but there is a pulse",
    "no_pulse": "The pulse sensor sees no pulse",
    "no_reading": "No recent blood pressure reading",
    "model_failed": "The ECG model is not running",
    "no_signal": "No usable signal for 5 minutes, or none since the start",
}
NOTES = {
    "movement": "The person is moving",
    "absent": "Nobody is in front of the sensor",
    "pulse_disagrees": "ECG and pulse give different rates",
}
MEANINGS = HIGH | AVERAGE | UNKNOWN | NOTES


def describe(reason: str) -> str:
    """A reason in words."""
    return MEANINGS.get(reason, reason.replace("_", " ").capitalize())
