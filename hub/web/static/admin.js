// Roll-outs, the messages that were set aside, and the audit log.

import { get, send } from "./api.js";
import { card, field, form, h, table, update } from "./dom.js";
import { capital, moment } from "./words.js";

const MODELS = ["mfo-tcnn", "eho-rbm", "background"];

const base64Of = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

/** `devices` is a list of names, or null for all. */
export function rolloutForm(devices) {
  const rollOut = async (data, button) => {
    const files = data.getAll("files").filter((file) => file.name);
    if (button.value === "files" && !files.length) throw new Error("Choose the bundle's files first.");
    if (!devices && !confirm("Change the model on every device?")) return "";
    const encoded = Object.fromEntries(
      await Promise.all(files.map(async (file) => [file.name, await base64Of(file)])),
    );
    const queued = await send("POST", "rollouts", {
      devices,
      ...(button.value === "files" ? { files: encoded } : { reset: data.get("reset") }),
    });
    return `Queued for ${queued.devices} ${queued.devices === 1 ? "device" : "devices"}. Each answers under Device, Commands.`;
  };
  return form(
    rollOut,
    h(
      "div.inline",
      field(
        "All the files of one bundle",
        h("input", { type: "file", name: "files", multiple: true, accept: ".json,.onnx,.npz" }),
      ),
      h("button", { value: "files" }, "Roll out"),
    ),
    h(
      "div.inline",
      field(
        "Or go back to the installed bundle of",
        h(
          "select",
          { name: "reset" },
          MODELS.map((name) => h("option", name)),
        ),
      ),
      h("button", { value: "reset" }, "Go back"),
    ),
  );
}

export function adminView() {
  const [setAside, audit] = [h("div"), h("div")];

  async function refresh() {
    const [messages, entries] = await Promise.all([get("set-aside", { limit: 20 }), get("audit")]);
    update(
      setAside,
      table(
        ["Time", "Topic", "Why"],
        messages.map((each) => [moment(each.time), each.topic, `${capital(each.reason)}: ${each.detail}`]),
        "None.",
      ),
    );
    const row = (entry) => [
      moment(entry.time),
      entry.actor,
      capital(entry.action),
      entry.pseudonym && h("a", { href: `#/?search=${entry.pseudonym}` }, entry.pseudonym),
      entry.detail,
    ];
    update(audit, table(["Time", "Who", "Did", "Person", "Detail"], entries.map(row), "Empty."));
  }

  const heading = h("div.heading", h("h1", "Admin"), h("a", { href: "openapi.json" }, "API description"));
  return {
    node: h(
      "div",
      heading,
      card("Roll out a model to every device", rolloutForm(null)),
      card("Messages set aside", setAside),
      card("Audit log", audit),
    ),
    refresh,
  };
}
