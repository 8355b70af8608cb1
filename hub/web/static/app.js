// Routes between the views, and keeps the one on show current.

import { adminView } from "./admin.js";
import { alarmListView, alarmView } from "./alarms.js";
import { ApiError, get, may, send, session, sleep } from "./api.js";
import { deviceView } from "./device.js";
import { field, form, h, update } from "./dom.js";
import { liveView } from "./live.js";
import { personView } from "./person.js";
import { triageView } from "./triage.js";
import { moment } from "./words.js";

const MIN_TURN_MS = 150;
const RETRY_MS = 1000;
const STALE_AFTER_MS = 12000;

// A view is `{node, refresh(alarmsChanged)}`.
const ROUTES = [
  [/^people\/([^/]+)$/, personView],
  [/^people\/([^/]+)\/device$/, deviceView],
  [/^people\/([^/]+)\/live$/, liveView],
  [/^alarms\/(\d+)$/, alarmView],
  [/^alarms$/, alarmListView],
  [/^admin$/, adminView],
  [/.*/, triageView],
];

const main = document.getElementById("view");
let view = null;
let changes = { revision: -1, problems: [], notifies: true, unseen_alarms: 0 };
let currentAt = Date.now();
let isCutOff = false;

function route() {
  const [path, query] = location.hash.slice(2).split("?");
  const [pattern, create] = ROUTES.find(([pattern]) => pattern.test(path));
  view = create(new URLSearchParams(query), ...pattern.exec(path).slice(1).map(decodeURIComponent));
  main.replaceChildren(view.node);
  showChrome();
  refresh(true).catch(fail);
}

async function refresh(alarmsChanged) {
  const refreshed = view;
  try {
    await refreshed.refresh(alarmsChanged);
  } catch (error) {
    if (![403, 404, 422].includes(error.status)) throw error;
    refreshed.node.replaceChildren(h("section.card", h("h1", "Nothing to show"), h("p", error.message)));
  }
}

function fail(error) {
  if (error.status === 401) return location.reload();
  if (!(error instanceof ApiError)) console.warn(error);
  isCutOff = true;
  showChrome();
}

function showChrome() {
  const here = location.hash.slice(2).split(/[/?]/)[0];
  const count = changes.unseen_alarms;
  const link = (path, isHere, ...label) =>
    h("a", { href: `#/${path}`, "aria-current": isHere && "page" }, ...label);
  update(
    document.getElementById("nav"),
    link("", !["alarms", "admin"].includes(here), "People"),
    link(
      "alarms",
      here === "alarms",
      "Alarms",
      count > 0 && h("span.count", { title: "High, not acknowledged" }, count),
    ),
    may("admin") && link("admin", here === "admin", "Admin"),
    h(
      "button.plain",
      { onclick: () => send("DELETE", "session").then(() => location.reload()), title: session.name },
      "Log out",
    ),
  );
  const cutOff = `No connection to the hub since ${moment(currentAt)}. Nothing on this page is current.`;
  update(
    document.getElementById("banners"),
    (isCutOff ? [cutOff] : changes.problems).map((text) => h("p.banner", text)),
  );
  document.body.classList.toggle("cut-off", isCutOff);
  document.body.classList.toggle("notifies", changes.notifies);
  document.title = isCutOff
    ? "No connection · pulsegate"
    : count
      ? `(${count}) High alarm · pulsegate`
      : "pulsegate";
}

async function follow() {
  for (;;) {
    const pause = sleep(MIN_TURN_MS);
    try {
      const before = changes.revision;
      changes = await get("changes", { after: isCutOff ? -1 : before });
      await refresh(changes.revision !== before);
      [isCutOff, currentAt] = [false, Date.now()];
      showChrome();
      await pause;
    } catch (error) {
      fail(error);
      await sleep(RETRY_MS);
    }
  }
}

function showLogin() {
  const wasLink = location.hash === "#/used-link";
  const logIn = async (data) => {
    await send("POST", "session", Object.fromEntries(data));
    location.reload();
  };
  main.replaceChildren(
    h(
      "section.card.login",
      h("h1", "Log in"),
      wasLink && h("p.failed", "That link has been used or has expired."),
      form(
        logIn,
        field(
          "Name",
          h("input", {
            name: "name",
            required: true,
            autocomplete: "username",
            autocapitalize: "none",
            autofocus: true,
          }),
        ),
        field(
          "Password",
          h("input", {
            name: "password",
            type: "password",
            required: true,
            autocomplete: "current-password",
          }),
        ),
        h("button.primary", "Log in"),
      ),
      h("p.quiet", "No account yet? On the hub, run ", h("code", "pulsegate hub user NAME")),
    ),
  );
}

async function start() {
  try {
    Object.assign(session, await get("session"));
  } catch (error) {
    if (error.status === 401) return showLogin();
    main.replaceChildren(h("p.banner", "The hub does not answer. Trying again…"));
    return setTimeout(start, RETRY_MS);
  }
  addEventListener("hashchange", () => (route(), scrollTo(0, 0)));
  // A phone that wakes shows its old page until the next answer comes.
  document.addEventListener("visibilitychange", () => {
    isCutOff ||= Date.now() - currentAt > STALE_AFTER_MS;
    showChrome();
  });
  route();
  follow();
}

start();
