// The list of alarms, and one alarm with its ECG.

import { get, may, send } from "./api.js";
import { card, facts, field, form, h, table, update } from "./dom.js";
import { ecgPaper } from "./ecg.js";
import { NO_VALUE, alarmState, badge, duration, moment, personUrl, secondsOf, sourceTag } from "./words.js";

const PAGE_ROWS = 100;
const LATE_AFTER_S = 300;
const NO_STRIP = {
  mqtt: "No ECG has arrived for this alarm.",
  lora: "This alarm came by LoRa, which has no room for an ECG. The strip follows when the device has MQTT again.",
  hub: "The hub raised this alarm itself, so there is no ECG.",
};

const lasted = (alarm) =>
  alarm.cleared ? duration(secondsOf(alarm.cleared) - secondsOf(alarm.onset)) : h("strong", "Not ended");

export function episodeTable(alarms, { withNames }) {
  const seen = (alarm) => {
    if (alarm.acknowledged)
      return h("span.note", alarm.acknowledged_by ?? "On the device", alarm.note && `: ${alarm.note}`);
    return alarm.level === 2 ? h("strong.failed", "Not acknowledged") : h("span.quiet", NO_VALUE);
  };
  const row = (alarm) => [
    badge(alarmState(alarm)),
    [
      h("a", { href: `#/alarms/${alarm.id}` }, withNames && h("strong", `${alarm.name}: `), alarm.text),
      sourceTag(alarm.source),
    ],
    moment(alarm.onset),
    lasted(alarm),
    seen(alarm),
  ];
  return h(
    "div.episodes",
    table(["Level", "Alarm", "Began", "Lasted", "Acknowledged"], alarms.map(row), "None."),
  );
}

export function alarmListView(query) {
  const [unacknowledged, offset] = [query.get("unacknowledged") === "true", Number(query.get("offset")) || 0];
  const list = h("section.card");
  const link = (wanted, label, isCurrent) =>
    h(
      "a",
      {
        href: `#/alarms?${new URLSearchParams({ unacknowledged, ...wanted })}`,
        "aria-current": isCurrent && "true",
      },
      label,
    );
  const filter = h(
    "nav.segments",
    link({ unacknowledged: false }, "All", !unacknowledged),
    link({ unacknowledged: true }, "Not acknowledged", unacknowledged),
  );

  async function refresh() {
    const alarms = await get("alarms", { unacknowledged, offset, limit: PAGE_ROWS });
    const pages = [
      offset > 0 && link({ offset: Math.max(0, offset - PAGE_ROWS) }, "Newer"),
      alarms.length === PAGE_ROWS && link({ offset: offset + PAGE_ROWS }, "Older"),
    ];
    update(list, episodeTable(alarms, { withNames: true }), pages.some(Boolean) && h("p.pages", pages));
  }

  return { node: h("div", h("div.heading", h("h1", "Alarms"), filter), list), refresh };
}

export function alarmView(_query, id) {
  const [summary, strips, outcome] = [h("section.card.summary"), h("div"), h("div")];
  const acknowledge = async (data) => {
    await send("POST", `alarms/${id}/acknowledge`, { note: data.get("note"), earlier: data.has("earlier") });
    await refresh();
  };
  const earlierText = h("span");
  const earlier = h("label.check", h("input", { type: "checkbox", name: "earlier" }), earlierText);
  const noteForm = form(
    acknowledge,
    field(
      "Note: what did you do, and how is the person?",
      h("textarea", { name: "note", rows: 2, maxlength: 2000 }),
    ),
    earlier,
    h("button.primary", "Acknowledge"),
  );
  noteForm.hidden = true;

  async function refresh() {
    const alarm = await get(`alarms/${id}`);
    const delayS = secondsOf(alarm.received) - secondsOf(alarm.raised);
    update(
      summary,
      h("div.title", h("h1", alarm.text), badge(alarmState(alarm)), sourceTag(alarm.source)),
      facts([
        ["Person", h("a", { href: personUrl(alarm.name) }, alarm.name)],
        ["Began", moment(alarm.onset)],
        ["Raised", moment(alarm.raised)],
        ["Lasted", lasted(alarm)],
        alarm.source === "live" && delayS > LATE_AFTER_S && ["Reached the hub", `${duration(delayS)} late`],
      ]),
    );
    const paper = (strip) => {
      const at = (time) => secondsOf(time) - secondsOf(strip.start);
      const marks = at(alarm.raised) - at(alarm.onset) > 0.7 ? [[at(alarm.onset), "Began"]] : [];
      return ecgPaper(
        strip,
        strips.clientWidth,
        [...marks, [at(alarm.raised), "Alarm"]],
        `From ${moment(strip.start)}`,
      );
    };
    update(strips, alarm.strips.length ? alarm.strips.map(paper) : h("p.quiet", NO_STRIP[alarm.origin]));
    noteForm.hidden = Boolean(alarm.acknowledged_by) || !may("carer");
    earlier.hidden = !alarm.earlier_unacknowledged;
    update(
      earlierText,
      `Also this person's earlier alarms that nobody has acknowledged (${alarm.earlier_unacknowledged})`,
    );
    const by = alarm.acknowledged_by ? `by ${alarm.acknowledged_by}` : "on the device";
    update(
      outcome,
      alarm.acknowledged && h("p", `Acknowledged ${by}, ${moment(alarm.acknowledged)}.`),
      alarm.note && h("blockquote.note", alarm.note),
      !alarm.acknowledged &&
        !may("carer") &&
        h("p.quiet", "Not acknowledged yet. That needs the role carer or admin."),
    );
  }

  return {
    node: h("div", summary, card("ECG", strips), card("Acknowledgement", outcome, noteForm)),
    refresh,
  };
}
