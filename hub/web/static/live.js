// Live ECG, for helping someone to place the electrodes. It stops when the view is left or hidden.

import { get, send, sleep } from "./api.js";
import { card, h, update } from "./dom.js";
import { ecgPaper, rowSeconds } from "./ecg.js";
import { personFrame } from "./frame.js";
import { advice, placement } from "./placement.js";

const POLL_MS = 200;
const ASK_AGAIN_MS = 10000;
const FROZEN_AFTER_MS = 4000;
const STOP_AFTER_MS = 15 * 60000;

export function liveView(_query, name) {
  const screen = h("div.live");
  const hints = h("div");
  const frame = personFrame(
    name,
    "/live",
    card("Live ECG", screen, hints),
    card("Where the electrodes go", placement()),
  );
  const openedAt = Date.now();
  let [trace, after, askedAt, heardAt] = [null, 0, 0, 0];

  function append(piece) {
    const kept = rowSeconds(screen.clientWidth) * piece.rate_hz;
    const missed = trace ? Math.round((piece.start_s - trace.end_s) * piece.rate_hz) : -Infinity;
    const before =
      missed < -2 || missed > kept ? [] : trace.samples.concat(Array(missed > 2 ? missed : 0).fill(null));
    trace = {
      ...piece,
      samples: before.concat(piece.samples).slice(-kept),
      end_s: piece.start_s + piece.samples.length / piece.rate_hz,
    };
    [after, heardAt] = [piece.number, Date.now()];
  }

  async function turn() {
    if (Date.now() - askedAt > ASK_AGAIN_MS) {
      await send("POST", `${frame.path}/live`);
      askedAt = Date.now();
    }
    (await get(`${frame.path}/live`, { after })).forEach(append);
    const waiting = h("p.empty", "Waiting for the device. Live ECG needs its MQTT link.");
    update(
      screen,
      Date.now() - heardAt < FROZEN_AFTER_MS ? ecgPaper(trace, screen.clientWidth, [], "Live") : waiting,
    );
  }

  async function watch() {
    for (await sleep(0); screen.isConnected && Date.now() - openedAt < STOP_AFTER_MS; await sleep(POLL_MS)) {
      if (document.hidden) continue;
      await turn().catch((error) => ((after = 0), update(screen, h("p.empty", error.message)), sleep(1000)));
    }
    update(screen, h("p.empty", "Stopped after 15 minutes. Reload the page to go on."));
  }

  async function refresh() {
    const [person, device] = await Promise.all([frame.refresh(), get(`${frame.path}/device`)]);
    update(hints, advice(person, device.status?.sensors.ecg));
  }

  watch();
  return { node: frame.node, refresh };
}
