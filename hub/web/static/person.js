// One person's history. Printed, it is the report.

import { episodeTable } from "./alarms.js";
import { apiUrl, get } from "./api.js";
import { levelChart, pressureChart, rangeChart } from "./charts.js";
import { card, facts, h, table, update } from "./dom.js";
import { personFrame } from "./frame.js";
import {
  NO_VALUE,
  capital,
  keyInWords,
  linkName,
  moment,
  percent,
  personUrl,
  pressure,
  wear,
} from "./words.js";

const SPANS = { hour: "Hour", "6h": "6 hours", day: "Day", week: "Week", month: "Month" };
const LEVELS = ["high", "average", "low", "unknown"];
const MEASURES = [
  ["heart_rate_bpm", "Heart rate", "bpm", 1, [50, 100]],
  ["spo2_percent", "SpO2, uncalibrated", "%", 1, [90, 100]],
  ["rmssd_ms", "Heart rate variability, RMSSD", "ms", 1, [0, 50]],
  ["quality", "Signal quality", "%", 100, [0, 100]],
];
const EXPORTS = {
  "vitals.csv": "Vitals",
  "risk.csv": "Levels",
  "alarms.csv": "Alarms",
  "pressures.csv": "Pressure",
  "lora.csv": "LoRa reports",
};
const PERIOD = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
const REDRAW_MS = 15000;
const SHOWN_ROWS = 20;
const MOST_ROWS = 1000;

export function personView(query, name) {
  const span = query.get("span") in SPANS ? query.get("span") : null;
  const [spans, charts, lists] = [h("nav.segments", { "aria-label": "Span" }), h("div"), h("div")];
  const print = h("button", { onclick: () => draw(true).then(() => window.print()) }, "Print report");
  const frame = personFrame(name, "", h("div.toolbar", spans, print), h("section.card", charts), lists);
  let drawn = { at: 0, width: 0 };
  let hasNews = false;

  async function draw(showsAll = query.has("all")) {
    const shownRows = showsAll ? MOST_ROWS : SHOWN_ROWS;
    [drawn, hasNews] = [{ at: Date.now(), width: charts.clientWidth }, false];
    let shown = span ?? "day";
    let [history, device] = await Promise.all([
      get(`${frame.path}/history`, { span: shown, episodes: shownRows }),
      get(`${frame.path}/device`),
    ]);
    // Someone who has only just begun would be a sliver in a day.
    if (
      !span &&
      history.steps.length &&
      Date.parse(history.end) - Date.parse(history.steps[0].time) < 3600e3
    ) {
      history = await get(`${frame.path}/history`, { span: (shown = "hour"), episodes: shownRows });
    }
    update(
      spans,
      Object.entries(SPANS).map(([each, label]) =>
        h("a", { href: `${personUrl(name)}?span=${each}`, "aria-current": each === shown && "true" }, label),
      ),
    );
    update(charts, trendCharts(history, charts.clientWidth));
    const { episodes } = history;
    const readings = history.pressures.slice(-shownRows).reverse();
    const rest = showsAll
      ? "The export has them all."
      : h("a", { href: `${personUrl(name)}?span=${shown}&all` }, "Show more");
    const newestOf = (rows, count) =>
      count > rows.length && h("p.quiet", `The newest ${rows.length} of ${count}. `, rest);
    update(
      lists,
      card(
        "Episodes",
        episodeTable(episodes, { withNames: false }),
        newestOf(episodes, history.episode_count),
      ),
      h(
        "div.columns",
        card("Pressure readings", pressureTable(readings), newestOf(readings, history.pressures.length)),
        backgroundCard(device.background),
      ),
      exportCard(frame.path, history),
    );
  }

  async function refresh(alarmsChanged) {
    const ageMs = Date.now() - drawn.at;
    hasNews ||= alarmsChanged;
    const isDue = ageMs > (hasNews ? 2000 : REDRAW_MS) || drawn.width !== charts.clientWidth;
    await Promise.all([frame.refresh(), isDue && draw()]);
  }

  return { node: frame.node, refresh };
}

function trendCharts(history, width) {
  const period = h("p.quiet.period", PERIOD.formatRange(new Date(history.start), new Date(history.end)));
  if (!history.steps.length) return [h("p.empty", "No data in this span."), period];
  const figure = (title, note, chart) =>
    h("figure", h("figcaption", h("strong", title), h("span.quiet", note)), chart);
  const minutesAt = (level) => history.steps.reduce((sum, step) => sum + (step.minutes[level] ?? 0), 0);
  const totals = LEVELS.filter(minutesAt).map((level) => `${capital(level)} ${wear(minutesAt(level))}`);
  const ranges = MEASURES.map(([measure, title, unit, scale, least]) => {
    const steps = history.steps.filter((step) => step.measures[measure]);
    const points = steps.map(
      ({
        time,
        lora,
        measures: {
          [measure]: { mean, min, max },
        },
      }) => ({ time, lora, mean: mean * scale, min: min * scale, max: max * scale }),
    );
    if (!points.length) return null;
    const extremes = `${Math.round(Math.min(...points.map((point) => point.min)))} to ${Math.round(Math.max(...points.map((point) => point.max)))}`;
    return figure(title, `${extremes} ${unit}`, rangeChart(history, points, least, width, title));
  });
  return [
    figure("Level", totals.join(" · "), levelChart(history, LEVELS, width)),
    ranges[0],
    history.pressures.length > 0 && figure("Blood pressure", "mmHg", pressureChart(history, width)),
    ranges.slice(1),
    history.steps.some((step) => step.lora) &&
      h("p.quiet", "Rings mark LoRa reports, which stand in until the full history arrives."),
    period,
  ];
}

function pressureTable(readings) {
  const rows = readings.map((reading) => [moment(reading.time), pressure(reading), linkName(reading.link)]);
  return table(["Time", "mmHg", "Link"], rows, "None in this span.");
}

function backgroundCard(background) {
  if (!background)
    return card(
      "Background risk",
      h("p.quiet", "The device has not reported any. It needs the person's profile."),
    );
  const framingham = background.framingham_10y_percent;
  return card(
    "Background risk",
    facts([
      ["Framingham, 10 years", framingham == null ? NO_VALUE : `${framingham.toFixed(1)}%`],
      ["Heart disease model", percent(background.disease_probability)],
      [
        "Missing inputs",
        background.missing.map((key) => keyInWords(key).replace(/ \(.*/, "")).join(", ") || "None",
      ],
    ]),
    h(
      "p.quiet",
      "It never raises an alarm. The model learnt from people referred for angiography, so its figure is no risk for the general public.",
    ),
  );
}

function exportCard(path, { start, end }) {
  const link = (file, label) =>
    h(
      "a.button",
      { href: apiUrl(`${path}/export/${file}?${new URLSearchParams({ start, end })}`), download: true },
      label,
    );
  const links = Object.entries(EXPORTS).map(([file, label]) => link(file, `${label}, CSV`));
  return h(
    "section.card.exports",
    h("h2", "Export this span"),
    h("p.buttons", links, link("fhir.json", "FHIR bundle")),
  );
}
