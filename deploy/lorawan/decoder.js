// Uplink decoder for pulsegate's status frame, for The Things Stack and ChirpStack v4.
// It mirrors gateway/protocol/lora_frame.py, and keeps to ECMAScript 5.1, which both servers run.

var PORT = 2;
var VERSION = 1;
var FRAME_BYTES = 9;
var SILENT_AFTER_INTERVALS = 2.5;
var LOW_VALID_S = 300;

// Name and width in bits, most significant first. All ones in a measurement means "no value".
var FIELDS = [
  ["version", 2], ["level", 2], ["alarm", 1], ["source", 2], ["counter", 8], ["reason", 6],
  ["heart_rate_bpm", 9], ["systolic_mmhg", 9], ["diastolic_mmhg", 8], ["spo2_percent", 7],
  ["pressure_age_s", 4], ["age_s", 8], ["interval_s", 6]
];
// Written from gateway/protocol/reasons.py by gateway/protocol/schema.py. A code is a position.
var REASONS = [
  null, "other", "asystole", "vt_vf", "bradycardia", "tachycardia", "pressure_severe", "spo2_severe",
  "af", "pause", "frequent_ectopy", "heart_rate_low", "heart_rate_high", "pressure_low",
  "pressure_high", "spo2_low", "window_model", "warming_up", "leads_off", "saturated", "mains_hum",
  "noise", "no_data", "flat_ecg", "no_pulse", "model_failed", "no_signal", "movement", "absent",
  "pulse_disagrees", "no_airtime", "spo2_falling", "early_warning", "irregular_pulse", "no_reading",
  "repeating", "ventricular_run", "av_block", "svt", "dropout"
];
var LABELS = ["low", "average", "high", "unknown"];
var SOURCES = ["live", "replay", "simulated"];

// Runs of durations in seconds: first, end (left out) and step.
var AGE_RUNS = [[0, 60, 1], [60, 600, 10], [600, 3600, 60], [3600, 21600, 600], [21600, 244800, 3600]];
var INTERVAL_RUNS = [[10, 120, 10], [120, 1200, 60], [1200, 7200, 300], [7200, 34200, 1800]];

function duration(runs, code) {
  for (var i = 0; ; i++) {
    var steps = (runs[i][1] - runs[i][0]) / runs[i][2];
    if (code < steps) return runs[i][0] + code * runs[i][2];
    code -= steps;
  }
}

function unpack(bytes) {
  var codes = {};
  var position = 0;
  FIELDS.forEach(function (field) {
    var code = 0;
    for (var end = position + field[1]; position < end; position++) {
      code = (code << 1) | ((bytes[position >> 3] >> (7 - (position & 7))) & 1);
    }
    codes[field[0]] = code;
  });
  return codes;
}

function measured(code, noValue) {
  return code === noValue ? null : code;
}

function decodeUplink(input) {
  if (input.fPort !== PORT) return { errors: ["port " + input.fPort + " carries no status frame"] };
  if (input.bytes.length !== FRAME_BYTES) {
    return { errors: ["a status frame has " + FRAME_BYTES + " bytes, not " + input.bytes.length] };
  }
  var codes = unpack(input.bytes);
  if (codes.version !== VERSION) return { errors: ["frame version " + codes.version + " is not supported"] };
  if (codes.source >= SOURCES.length) return { errors: ["source " + codes.source + " is not defined"] };
  var intervalS = duration(INTERVAL_RUNS, codes.interval_s);
  return {
    data: {
      level: measured(codes.level, 3),
      label: LABELS[codes.level],
      reason: codes.reason < REASONS.length ? REASONS[codes.reason] : "other",
      alarm: codes.alarm === 1,
      source: SOURCES[codes.source],
      counter: codes.counter,
      heart_rate_bpm: measured(codes.heart_rate_bpm, 511),
      systolic_mmhg: measured(codes.systolic_mmhg, 511),
      diastolic_mmhg: measured(codes.diastolic_mmhg, 255),
      spo2_percent: measured(codes.spo2_percent, 127),
      pressure_age_s: codes.pressure_age_s === 15 ? null : 60 << codes.pressure_age_s,
      age_s: duration(AGE_RUNS, codes.age_s),
      interval_s: intervalS,
      valid_for_s: Math.min(SILENT_AFTER_INTERVALS * intervalS, codes.level === 0 ? LOW_VALID_S : Infinity)
    }
  };
}
