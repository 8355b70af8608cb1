// Lists of alarms, and acknowledging many at once.

import { may, send } from "./api.js";
import { field, form, heading, noMatch, pager, searchBox, segments, table } from "./controls.js";
import { h, update } from "./dom.js";
import { NO_VALUE, alarmState, badge, capital, duration, moment, secondsOf, sourceTag } from "./words.js";

const PAGE_ROWS = 100;
const LEVELS = { "": "Any level", high: "High", average: "Average", technical: "Technical" };

export const openFor = (alarm) =>
  alarm.cleared ? duration(secondsOf(alarm.cleared) - secondsOf(alarm.raised)) : h("strong", "Still open");

function seen(alarm) {
  if (!alarm.acknowledged)
    return alarm.level === 2 ? h("strong.failed", "Not acknowledged") : h("span.quiet", NO_VALUE);
  return h("span.note", alarm.acknowledged_by ?? "On the device", alarm.note && `: ${alarm.note}`);
}

/** With `withNames`, it is for several people. `first` is a column to put before the rest. */
export function alarmTable(alarms, { withNames = false, first = null } = {}) {
  const link = (alarm) =>
    h(
      "a.finding",
      { href: `#/alarms/${alarm.id}` },
      h(
        "span",
        withNames && h("strong", `${alarm.name}: `),
        alarm.text,
        withNames && sourceTag(alarm.source),
        alarm.review && h("span.tag", capital(alarm.review)),
      ),
    );
  const columns = [
    first,
    [h("span", "Level"), (alarm) => badge(alarmState(alarm))],
    [h("span", "Alarm"), link],
    ["Raised", (alarm) => moment(alarm.raised)],
    ["Alarm open for", openFor],
    ["Acknowledged", seen],
  ];
  return h(
    "div.listed",
    table(columns, alarms, "None in this period.", (alarm) => alarm.id),
  );
}

export function alarmListView(screen) {
  const [filters, list, submit] = [h("div.toolbar.filters"), h("section.card"), h("button.primary")];
  let [alarms, chosen] = [[], new Set()];
  const isOpenToChoice = (alarm) => !alarm.acknowledged_by;

  const acknowledge = async (data, fields) => {
    const done = await send("POST", "alarms/acknowledge", { ids: [...chosen], note: data.get("note") });
    chosen.clear();
    fields.reset();
    await screen.refresh();
    return `Acknowledged ${done.alarms}.`;
  };
  const many = form(
    acknowledge,
    h(
      "div.inline",
      field("A note for all that are ticked", h("input", { name: "note", maxlength: 2000 })),
      submit,
    ),
  );

  function tickBox(label, ids) {
    const onchange = ({ target }) => {
      ids.forEach((id) => (target.checked ? chosen.add(id) : chosen.delete(id)));
      draw();
    };
    const checked = ids.every((id) => chosen.has(id));
    return (
      ids.length > 0 &&
      h("label.tick", h("input", { type: "checkbox", "aria-label": label, checked, onchange }))
    );
  }

  function draw() {
    const { level, unacknowledged, search } = screen.query;
    // Only what is on show can be acknowledged, so that nothing goes unseen.
    const ids = alarms.filter(isOpenToChoice).map((alarm) => alarm.id);
    chosen = new Set(ids.filter((id) => chosen.has(id)));
    const ticks = may("carer") && [
      tickBox("Tick all on this page", ids),
      (alarm) => isOpenToChoice(alarm) && tickBox(`Tick ${alarm.name}: ${alarm.text}`, [alarm.id]),
    ];
    const none =
      level || unacknowledged || search ? noMatch(screen, "No alarm matches.") : h("p.empty", "No alarms.");
    update(
      list,
      alarms.length ? alarmTable(alarms, { withNames: true, first: ticks }) : none,
      pager(screen, alarms.length, PAGE_ROWS),
    );
    submit.textContent = `Acknowledge ${chosen.size}`;
    submit.toggleAttribute("inert", !chosen.size);
  }

  async function refresh({ get }) {
    const { level, unacknowledged, search } = screen.query;
    // Before the answer, or a quick second click brings the old filters back.
    update(
      filters,
      segments(screen, "unacknowledged", { "": "All", true: "Not acknowledged" }, "State"),
      segments(screen, "level", LEVELS, "Level"),
    );
    alarms = await get("alarms", {
      level,
      unacknowledged,
      search,
      high_first: true,
      offset: screen.offsetOf(),
      limit: PAGE_ROWS,
    });
    draw();
  }

  return {
    node: h(
      "div",
      heading("Alarms", searchBox(screen, "Find a person")),
      filters,
      may("carer") && many,
      list,
    ),
    refresh,
  };
}
