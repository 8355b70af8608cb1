// One device: what is in force on it, and the forms that change that.

import { rolloutForm } from "./admin.js";
import { get, may, send } from "./api.js";
import { card, facts, field, form, h, table, update } from "./dom.js";
import { personFrame } from "./frame.js";
import { capital, keyInWords, moment } from "./words.js";

const YES_NO = ["yes", "no"];
// Suggestions only: the device checks each value, and says why if it refuses one.
const SUGGESTED = {
  sex: ["female", "male"],
  chest_pain: ["typical_angina", "atypical_angina", "non_anginal", "none"],
  resting_ecg: ["normal", "st_t_abnormality", "hypertrophy"],
  ...Object.fromEntries(
    ["smoker", "diabetes", "treated_hypertension", "known_cardiovascular_disease", "exercise_angina"].map(
      (key) => [key, YES_NO],
    ),
  ),
};

const typed = (value) => (typeof value === "boolean" ? YES_NO[value ? 0 : 1] : String(value ?? ""));

export function deviceView(_query, name) {
  const [health, commands, settings] = [h("div"), h("div"), h("div")];
  const frame = personFrame(
    name,
    "/device",
    h("div.columns", card("Status", health), card("Commands", commands)),
    card("Limits and profile in force", settings),
    may("admin") &&
      h(
        "div.columns",
        card("Roll out a model to this device", rolloutForm([name])),
        card("End monitoring", removalForm(name)),
      ),
  );
  let shownSettings = null;

  async function refresh() {
    const [device] = await Promise.all([get(`${frame.path}/device`), frame.refresh()]);
    update(health, statusFacts(device));
    const outcome = (command) =>
      h(
        command.outcome === "refused" ? "span.failed" : "span",
        capital(command.outcome),
        command.detail && `: ${command.detail}`,
      );
    update(
      commands,
      table(
        ["Sent", "Command", "Outcome"],
        device.commands.map((each) => [moment(each.time), each.summary, outcome(each)]),
        "None yet.",
      ),
    );
    // Rebuilt only when what is in force changes, so that typing is not disturbed.
    const control = device.status?.control;
    const inForce = JSON.stringify([control?.limits, control?.profile, control?.settings_revision]);
    if (inForce !== shownSettings && (control || !shownSettings)) {
      shownSettings = inForce;
      settings.replaceChildren(
        control
          ? settingsForm(frame.path, control, device.overrides)
          : h("p.quiet", "The device has not reported them. They show while it is online."),
      );
    }
  }

  return { node: frame.node, refresh };
}

function statusFacts({ status, status_time: time, missing_messages: missing, lost_messages: lost }) {
  if (!status) return h("p.quiet", "The device has sent no status.");
  const problems = [...Object.values(status.problems), ...(status.control?.problems ?? [])];
  return [
    problems.map((problem) => h("p.failed", problem)),
    facts([
      ["Connection", `${capital(status.state)}, ${moment(time)}`],
      ...Object.entries(status.sensors).map(([sensor, { state, detail }]) => [
        `Sensor: ${sensor}`,
        state === "ok" ? "OK" : h("span.failed", `Failed. ${detail}`),
      ]),
      ["Waiting on the device", status.backlog],
      ["Being asked for again", missing],
      ["Messages lost", Math.max(lost, status.dropped_messages)],
      ["Samples dropped", status.dropped_samples],
      ...Object.entries(status.versions).map(([part, version]) => [`Version: ${part}`, version]),
    ]),
  ];
}

function settingsForm(path, control, overrides) {
  const canChange = may("admin") && Boolean(control.challenge);
  const input = (section, key, value) => {
    const list =
      SUGGESTED[key] &&
      h(
        "datalist",
        { id: `choices-${key}` },
        SUGGESTED[key].map((each) => h("option", { value: each })),
      );
    const box = h("input", {
      name: `${section}.${key}`,
      value: typed(value),
      placeholder: section === "limits" && value === null ? "Not set" : null,
      disabled: !canChange,
      list: list?.id,
      inputmode: list ? null : "decimal",
      autocomplete: "off",
    });
    return field([keyInWords(key), key in overrides[section] && h("span.tag", "From the hub")], [box, list]);
  };
  const save = async (data) => {
    const change = { limits: {}, profile: {} };
    const changed = [...data]
      .map(([name, text]) => [...name.split("."), text])
      .filter(([section, key, text]) => text.trim() !== typed(control[section][key]));
    if (!changed.length) return "Nothing was changed.";
    for (const [section, key, text] of changed) change[section][key] = text;
    await send("PATCH", `${path}/settings`, change);
    return "Queued, not yet in force. The device's answer appears under Commands.";
  };
  const fields = (section) =>
    h(
      "fieldset",
      h("legend", capital(section)),
      h(
        "div.fields",
        Object.entries(control[section]).map(([key, value]) => input(section, key, value)),
      ),
    );
  return form(
    save,
    fields("limits"),
    fields("profile"),
    !control.challenge &&
      h("p.quiet", "This device has no hub key, so only its own config file can change these."),
    canChange &&
      h(
        "p.buttons",
        h("button.primary", "Send to the device"),
        h("span.quiet", "An emptied field goes back to the device's config file."),
      ),
  );
}

function removalForm(name) {
  const path = `people/${encodeURIComponent(name)}`;
  const remove = async (data, button) => {
    if (data.get("name").trim() !== name) throw new Error("Type the device's name to confirm.");
    await (button.value === "delete" ? send("DELETE", path) : send("POST", `${path}/revoke`));
    location.hash = "#/";
  };
  return form(
    remove,
    h(
      "p.quiet",
      "Revoking shuts the device out and keeps the history. Deleting also erases the history, for good.",
    ),
    field(
      "The device's name, to confirm",
      h("input", { name: "name", autocomplete: "off", autocapitalize: "none" }),
    ),
    h(
      "p.buttons",
      h("button", { value: "revoke" }, "Revoke"),
      h("button.danger", { value: "delete" }, "Delete person"),
    ),
  );
}
