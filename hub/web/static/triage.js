// Everyone, worst first.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import {
  NO_VALUE,
  badge,
  capital,
  duration,
  icon,
  linkName,
  number,
  percent,
  personUrl,
  pressure,
  reasonsOf,
  sourceTag,
  unseenLink,
  wear,
} from "./words.js";

const PAGE_ROWS = 50;
const TILES = ["high", "silent", "average", "unknown", "low"];
const MEASURES = [
  ["Heart rate", (person) => number(person.heart_rate_bpm)],
  ["Pressure", pressure],
  ["Signal", (person) => percent(person.quality)],
  ["Worn, 24 h", (person) => wear(person.wear_minutes)],
  ["Link", (person) => linkName(person.link)],
  ["Data age", (person) => duration(person.age_s)],
];

export function triageView(query) {
  const state = query.get("state");
  let offset = Number(query.get("offset")) || 0;
  let latest = 0;
  const [tiles, list] = [h("div.tiles"), h("section.card.flush")];
  const oninput = () => ((offset = 0), refresh().catch(() => {}));
  const search = h("input.search", {
    type: "search",
    placeholder: "Find a person",
    "aria-label": "Find a person",
    maxlength: 64,
    value: query.get("search"),
    oninput,
  });
  const filters = () => ({ ...(state && { state }), ...(search.value && { search: search.value }) });

  async function refresh() {
    const turn = ++latest;
    const triage = await get("people", { ...filters(), offset, limit: PAGE_ROWS });
    if (turn !== latest) return;
    update(
      tiles,
      TILES.map((each) => tile(each, triage.counts[each], each === state)),
    );
    const page = (to, label) =>
      h("a", { href: `#/?${new URLSearchParams({ ...filters(), offset: to })}` }, label);
    const pages = h(
      "p.pages",
      offset > 0 && page(Math.max(0, offset - PAGE_ROWS), "Previous"),
      h("span.quiet", `${offset + 1} to ${offset + triage.people.length} of ${triage.matching}`),
      offset + PAGE_ROWS < triage.matching && page(offset + PAGE_ROWS, "Next"),
    );
    const isFiltered = state || search.value || offset;
    const nobody = h(
      "p.empty",
      isFiltered
        ? "Nobody matches."
        : "No device has reported yet. Each appears here with its first message.",
    );
    update(
      list,
      triage.people.length ? peopleTable(triage.people) : nobody,
      triage.matching > PAGE_ROWS && pages,
    );
  }

  const unpaged = h("p.quiet.unpaged", "No notification target is set, so alarms show only on this page.");
  return { node: h("div", h("div.heading", h("h1", "People"), search), tiles, list, unpaged), refresh };
}

function tile(state, count, isChosen) {
  const attributes = { href: isChosen ? "#/" : `#/?state=${state}`, "aria-current": isChosen && "true" };
  return h(
    `a.tile.${state}${count ? "" : ".none"}`,
    attributes,
    h("strong", count),
    h("span", icon(state), capital(state)),
  );
}

function peopleTable(people) {
  const head = h(
    "tr",
    ["Level", "Person", "Why"].map((text) => h("th", text)),
    MEASURES.map(([text]) => h("th.measure", text)),
  );
  return h("table.people", h("thead", head), h("tbody", people.map(row)));
}

function row(person) {
  const measure = ([label, read]) =>
    h(`td.measure${read(person) === NO_VALUE ? ".absent" : ""}`, { "data-label": label }, read(person));
  return h(
    `tr.${person.state}`,
    { "data-name": person.name },
    h("td.level", badge(person.state)),
    h("td.name", h("a", { href: personUrl(person.name) }, person.name), sourceTag(person.source)),
    h("td.why", reasonsOf(person), unseenLink(person)),
    MEASURES.map(measure),
  );
}
