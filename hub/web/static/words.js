// Values in words, and the badges for levels.

import { h, svg } from "./dom.js";

export const NO_VALUE = "–";
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const personUrl = (name) => `#/people/${encodeURIComponent(name)}`;
export const number = (value, digits = 0) => (value == null ? NO_VALUE : value.toFixed(digits));
export const percent = (share) => (share == null ? NO_VALUE : `${Math.round(100 * share)}%`);
export const secondsOf = (time) => Date.parse(time) / 1000;
export const pressure = (reading) =>
  reading.systolic_mmhg == null
    ? NO_VALUE
    : `${number(reading.systolic_mmhg)}/${number(reading.diastolic_mmhg)}`;
export const linkName = (link) => ({ mqtt: "MQTT", lora: "LoRa" })[link] ?? NO_VALUE;
export const wear = (minutes) =>
  minutes == null ? NO_VALUE : minutes < 60 ? `${minutes} min` : `${(minutes / 60).toFixed(1)} h`;

export function duration(seconds) {
  if (seconds == null) return NO_VALUE;
  const [size, unit] = [
    [86400, "days"],
    [3600, "h"],
    [60, "min"],
  ].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(Math.max(0, seconds) / size)} ${unit}`;
}

const MOMENT = new Intl.DateTimeFormat([], {
  day: "numeric",
  month: "short",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});
export const moment = (time) => (time ? MOMENT.format(new Date(time)) : NO_VALUE);

const UNITS = {
  bpm: "bpm",
  mmhg: "mmHg",
  percent: "%",
  m_per_s: "m/s",
  s: "s",
  m: "m",
  mg_dl: "mg/dL",
  cm: "cm",
  kg: "kg",
  years: "years",
};

/** `spo2_low_percent` becomes "SpO2 low (%)". */
export function keyInWords(key) {
  const suffix = Object.keys(UNITS).find((unit) => key.endsWith(`_${unit}`));
  const words = (suffix ? key.slice(0, -suffix.length - 1) : key).replaceAll("_", " ");
  const spelt = capital(
    words.replace("spo2", "SpO2").replace(/\b(hdl|ecg|bmi)\b/, (short) => short.toUpperCase()),
  );
  return suffix ? `${spelt} (${UNITS[suffix]})` : spelt;
}

// Each state has a word, a shape and a fill of its own, so none depends on colour.
const SHAPES = {
  high: "M8 1.5 15.5 14.5H.5z",
  average: "M8 1l7 7-7 7-7-7z",
  low: "M2.5 8.5l3.5 3.5 7.5-8",
  unknown: "M4.8 5.5a3.2 3.2 0 1 1 4.8 2.8C8.5 9 8 9.5 8 10.5M8 14v.1",
  silent: "M3 3l10 10M13 3 3 13",
  technical: "M8 2v8M8 13.9v.1",
  revoked: "M3 8h10",
};

export const icon = (state) =>
  svg(
    `svg.icon.${state}`,
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: SHAPES[state] }),
  );
export const badge = (state) => h(`span.badge.${state}`, icon(state), capital(state));
export const alarmState = (alarm) => ({ 2: "high", 1: "average" })[alarm.level] ?? "technical";
export const sourceTag = (source) => source && source !== "live" && h("span.tag", capital(source));

export function reasonsOf(person) {
  const reasons = person.reasons.map((reason) => reason.text).join(" · ");
  const last =
    person.last_label && h(`span.last.${person.last_label}`, ` · last level: ${person.last_label}`);
  return h(
    "span.reasons",
    reasons ||
      (person.state === "low" && h("span.quiet", `Nothing unusual${person.unseen_alarms ? " now" : ""}`)),
    last,
  );
}

export function unseenLink({ unseen_alarms: unseen }) {
  if (!unseen) return null;
  const which = unseen.count > 1 ? `${unseen.count} high alarms, the last` : "High alarm";
  const text = `${which} ${duration(unseen.newest_age_s)} ago, not acknowledged`;
  return h("a.unseen", { href: `#/alarms/${unseen.newest_id}`, title: unseen.newest_text }, text);
}
