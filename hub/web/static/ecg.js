// An ECG on ECG paper: 25 mm a second, with small squares of 1 mm and large ones of 5 mm.

import { h, svg } from "./dom.js";

const MM_PER_S = 25;
const ROW_MM = 35;
const BASELINE_MM = 20;
const ROOM_MM = 15;
const MIN_PX_PER_MM = 3.2;
const GAINS_MM_PER_MV = [10, 5, 2.5, 1];

/** The seconds that fit in a row of this width, with squares that can still be counted. */
export const rowSeconds = (widthPx) =>
  Math.max(2, Math.min(10, Math.floor(widthPx / MIN_PX_PER_MM / MM_PER_S)));

function calibrate({ samples, mv_per_unit: mvPerUnit }) {
  const sorted = Float64Array.from(samples.filter((value) => value != null)).sort();
  const at = (share) => sorted[Math.floor(share * (sorted.length - 1))] ?? 0;
  const reach = Math.max(at(0.998) - at(0.5), at(0.5) - at(0.002)) || 1;
  if (!mvPerUnit)
    return { zero: at(0.5), mmPerUnit: (0.8 * ROOM_MM) / reach, caption: "height not calibrated" };
  const gain = GAINS_MM_PER_MV.find((each) => reach * mvPerUnit * each <= ROOM_MM) ?? GAINS_MM_PER_MV.at(-1);
  return { zero: at(0.5), mmPerUnit: mvPerUnit * gain, caption: `${gain} mm/mV` };
}

function grid(widthMm, everyMm) {
  const lines = [];
  for (let x = 0; x <= widthMm; x += everyMm) lines.push(`M${x} 0v${ROW_MM}`);
  for (let y = 0; y <= ROW_MM; y += everyMm) lines.push(`M0 ${y}h${widthMm}`);
  return lines.join("");
}

function outline(trace, { zero, mmPerUnit }, fromS, seconds) {
  const steps = [];
  const last = Math.min(trace.samples.length - 1, Math.ceil((fromS + seconds) * trace.rate_hz));
  for (let index = Math.floor(fromS * trace.rate_hz), isDown = false; index <= last; index++) {
    const value = trace.samples[index];
    if (value != null) {
      const y = Math.max(0.2, Math.min(ROW_MM - 0.2, BASELINE_MM - (value - zero) * mmPerUnit));
      steps.push(
        `${isDown ? "L" : "M"}${((index / trace.rate_hz - fromS) * MM_PER_S).toFixed(2)} ${y.toFixed(2)}`,
      );
    }
    isDown = value != null;
  }
  return steps.join("");
}

/** `marks` are `[seconds from the first sample, text]`. */
export function ecgPaper(trace, widthPx, marks = [], note = "") {
  const seconds = rowSeconds(widthPx);
  const widthMm = seconds * MM_PER_S;
  const calibration = calibrate(trace);
  const beats = (trace.beat_times_s ?? []).map((timeS, index) => [timeS, trace.beat_labels[index] ?? "Q"]);
  const row = (fromS) => {
    const within = (events) =>
      events
        .filter(([timeS]) => timeS >= fromS && timeS < fromS + seconds)
        .map(([timeS, text]) => [(timeS - fromS) * MM_PER_S, text]);
    const beat = ([x, label]) =>
      svg(
        `text.beat${"VS".includes(label) ? ".ectopic" : ""}`,
        { x: Math.max(1.5, Math.min(x, widthMm - 1.5)), y: 3.8 },
        label,
      );
    const mark = ([x, text]) => [
      svg("path.mark", { d: `M${x} 5V${ROW_MM}` }),
      svg(
        "text.mark",
        {
          x: x + (x > widthMm - 16 ? -1 : 1),
          y: ROW_MM - 1.2,
          "text-anchor": x > widthMm - 16 ? "end" : "start",
        },
        text,
      ),
    ];
    return svg(
      "svg.paper",
      { viewBox: `0 0 ${widthMm} ${ROW_MM}`, role: "img", "aria-label": `ECG from second ${fromS}` },
      svg("path.fine", { d: grid(widthMm, 1) }),
      svg("path.bold", { d: grid(widthMm, 5) }),
      within(marks).map(mark),
      svg("path.trace", { d: outline(trace, calibration, fromS, seconds) }),
      within(beats).map(beat),
    );
  };
  const rows = Math.max(1, Math.ceil(trace.samples.length / trace.rate_hz / seconds - 0.02));
  const key = beats.length > 0 && "N normal, S supraventricular, V ventricular, Q can't tell";
  const caption = [note, "25 mm/s", calibration.caption, key].filter(Boolean).join(" · ");
  return h(
    "figure.ecg",
    Array.from({ length: rows }, (_, index) => row(index * seconds)),
    h("figcaption.quiet", caption),
  );
}
