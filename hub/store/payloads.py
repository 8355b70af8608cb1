"""Payloads are stored as they arrived, deflated. Their first byte is the version of this format."""

import zlib

_VERSION = b"\x01"
_WINDOW_BITS = -12
# Most of a message is field names, so starting from these saves far more than deflate alone.
# Stored rows depend on every byte: a change needs a new version.
_DICTIONARY = (
    b'"alarm_id":"start_offset_s":"rate_hz":"samples":["mv_per_unit":"beat_times_s":["beat_labels":["N",'
    b'"heart_rate_bpm":null,"sdnn_ms":null,"rmssd_ms":null,"pnn50_percent":0.0,"ectopic_percent":0.0,'
    b'"breathing_rate_per_min":null,"ecg_quality":1.0,"pulse_rate_bpm":null,"pulse_quality":null,'
    b'"pulse_arrival_ms":null,"ecg_pulse_correlation":null,"spo2_percent":null,"systolic_mmhg":null,'
    b'"diastolic_mmhg":null,"mean_mmhg":null,"pressure_age_s":null,"pressure_category":null,'
    b'"news2_at_least":0,"present":null,"movement_m_per_s":null,"reasons":[]}'
    b'"level":0,"label":"low","reasons":[],"models":[{"name":"mfo-tcnn","version":"","output":{"'
    b'}},{"name":"eho-rbm","version":"","output":{"low":0.9,"average":0.0,"high":0.0}}],'
    b'"background":{"disease_probability":null,"model":null,"framingham_10y_percent":null,"missing":['
    b'"age_years","sex","smoker","diabetes","treated_hypertension","chest_pain","exercise_angina",'
    b'"resting_ecg","resting_systolic_mmhg","total_cholesterol_mg_dl","hdl_cholesterol_mg_dl",'
    b'"fasting_glucose_mg_dl"]}}'
    b'{"device":"","stream":"","seq":,"time":"20Z","time_synced":true,"source":"live","valid_until":"20'
)


def pack(payload: bytes) -> bytes:
    deflater = zlib.compressobj(wbits=_WINDOW_BITS, memLevel=4, zdict=_DICTIONARY)
    return _VERSION + deflater.compress(payload) + deflater.flush()


def unpack(stored: bytes) -> bytes:
    if not stored.startswith(_VERSION):
        raise ValueError(f"a stored payload has the unknown format {stored[0]}")
    return zlib.decompressobj(_WINDOW_BITS, _DICTIONARY).decompress(stored[1:])
