"""The real hub, a stock Mosquitto, Chromium and a simulated fleet."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import Page, sync_playwright
from sqlalchemy import func, select

from benchmarks.fleet.devices import Fleet, name_of
from benchmarks.fleet.history import fill
from benchmarks.processes import children, cpu_s, memory_mib
from pulsegate.hub.accounts import create_login_link
from pulsegate.hub.config import HubConfig
from pulsegate.hub.state import HubState
from pulsegate.hub.store.database import read_counters
from pulsegate.hub.store.payloads import unpack
from pulsegate.hub.store.schema import devices, messages, streams
from tests.support.hub import Phone
from tests.support.mosquitto import Mosquitto, free_port, wait_until
from tests.support.postgres import Postgres

WARM_UP_S = 12
DOWN_S = 10
VIEWS = 10
RECOVERY_LIMIT_S = 120

_NOTE_ALARMS = """() => {
  window.shownAt = {};
  const note = (link) => (shownAt[link.closest("tr").dataset.key] ??= Date.now());
  const observer = new MutationObserver(() => document.querySelectorAll(".unseen").forEach(note));
  observer.observe(document.body, { subtree: true, childList: true, attributes: true });
}"""
_TIME_VIEW = """async ([hash, selector, request]) => {
  performance.clearResourceTimings();
  const began = performance.now();
  location.hash = hash;
  await new Promise((routed) => addEventListener("hashchange", routed, { once: true }));
  do await new Promise(requestAnimationFrame);
  while (!document.querySelector(selector) && performance.now() - began < 10000);
  if (!document.querySelector(selector)) throw new Error(`${hash} did not show`);
  await new Promise((painted) => setTimeout(painted));
  const fetched = performance.getEntriesByType("resource").find((each) => each.name.includes(request));
  return [fetched.responseEnd - fetched.requestStart, performance.now() - began];
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--devices", type=int, default=5000)
    parser.add_argument("--stored", type=int, default=10_000_000)
    parser.add_argument("--seconds", type=float, default=40, help="of steady running, with alarms")
    parser.add_argument(
        "--idle", action="store_true", help="only the pages and reports, with no fleet sending"
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres()) if options.postgres else None
        url = postgres.new_database() if postgres else None
        state = stack.enter_context(
            HubState(folder / "state", HubConfig(listen=f"127.0.0.1:{free_port()}", database=url))
        )
        fill(state.database, options.devices, options.stored)
        _report_size(state)
        broker = stack.enter_context(Mosquitto(folder))
        command = [sys.executable, "-m", "pulsegate.cli", "hub", "--state", str(state.folder)]
        phone = stack.enter_context(Phone())
        (config := folder / "hub.toml").write_text(f'[notify]\nurls = ["{phone.url}"]\ndigest_urls = []\n')
        command += [
            "--config",
            str(config),
            "--broker",
            broker.url,
            "--listen",
            state.config.listen,
            *(["--database", url] if url else []),
        ]
        hub = stack.enter_context(_running(command))
        wait_until(lambda: _is_healthy(state))
        page = stack.enter_context(_browser())
        page.goto(create_login_link(state.database, state.config.page_url, "benchmark"))
        if options.idle:
            _measure_views(page)
            _measure_files(page, state.config.page_url, hub.pid)
            return

        fleet = Fleet(broker.config, options.devices)
        stack.enter_context(fleet.connection)
        time.sleep(WARM_UP_S)
        assert broker.process
        processes = {
            "the hub": [hub.pid],
            "its storing processes": children(hub.pid),
            "PostgreSQL": children(postgres.process.pid) if postgres else [],
            "the broker": [broker.process.pid],
            "the fleet": [os.getpid()],
        }
        _measure_steady(state, page, fleet, processes, options.seconds)
        _report_delays(page, phone, fleet)
        _measure_views(page)
        page.close()
        hub.kill()
        time.sleep(DOWN_S)
        stack.enter_context(_running(command))
        _measure_recovery(state, fleet)


def _report_size(state: HubState) -> None:
    with state.database.read() as connection:
        count = connection.execute(select(func.count()).select_from(messages)).scalar_one()
        if state.database.is_sqlite:
            size_bytes = (state.folder / "hub.db").stat().st_size
        else:
            size_bytes = connection.execute(
                select(func.pg_database_size(func.current_database()))
            ).scalar_one()
    print(
        f"Stored: {count:,} messages, {size_bytes / count:.0f} bytes each with indexes and sums", flush=True
    )


def _measure_steady(
    state: HubState, page: Page, fleet: Fleet, processes: dict[str, list[int]], seconds: float
) -> None:
    def take_readings() -> dict[str, float]:
        with state.database.read() as connection:
            stored = read_counters(connection).get("stored", 0)
        counts = {"sent": fleet.journalled, "stored": stored, "resent": fleet.resent}
        return counts | {name: _total(cpu_s, pids) for name, pids in processes.items()}

    page.evaluate(_NOTE_ALARMS)
    before, began_s = take_readings(), time.monotonic()
    fleet.raises_alarms.set()
    time.sleep(seconds)
    fleet.raises_alarms.clear()
    rates = {
        name: (value - before[name]) / (time.monotonic() - began_s) for name, value in take_readings().items()
    }
    with state.database.read() as connection:
        oldest_s = connection.execute(select(func.min(devices.c.measured_s))).scalar_one()
    print(
        f"Steady, in messages a second beside the statuses: {rates['sent']:.0f} sent, "
        f"{rates['stored']:.0f} stored, {rates['resent']:.0f} sent again. "
        f"The oldest level is {time.time() - oldest_s:.1f} s old, and each device sends one in 10 s"
    )
    for name, pids in processes.items():
        if pids:
            memory = _total(partial(memory_mib, field="Pss"), pids)
            print(f"  {name}: {rates[name]:.0%} of a core, {memory:.0f} MiB")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


def _report_delays(page: Page, phone: Phone, fleet: Fleet) -> None:
    time.sleep(5)
    paged_ms: dict[str, float] = {}
    for message, time_s in zip(phone.received, phone.times_s, strict=False):
        for name in re.findall(r"HIGH (\S+):", f"{message['title']}\n{message['message']}"):
            paged_ms.setdefault(name, 1000 * time_s)
    for where, times_ms in (("phone", paged_ms), ("browser", page.evaluate("shownAt"))):
        delays_ms = [times_ms.get(name, np.inf) - 1000 * at_s for name, at_s in fleet.alarms_sent_s.items()]
        _report(f"Alarm to {where}", delays_ms)


def _measure_views(page: Page) -> None:
    """From the click on, while the fleet sends."""
    views = {
        "A person's month": [f"#/people/{name_of(0)}?span=month", ".finding", "/history?"],
        "Triage page": ["#/", ".people tbody tr", "/people?"],
        "A month's cohort by AF burden": ["#/cohort?sort=af_percent", ".cohort tbody tr", "/cohort?"],
        "Awaiting review": ["#/review", ".finding", "/episodes?"],
        "One episode": ["#/episodes/99", ".verdicts button", "/episodes/99"],
        "Alarms": ["#/alarms", ".finding", "/alarms?"],
        "Models on each device": ["#/admin", "tbody a", "/models?"],
    }
    times_ms: dict[str, list[list[float]]] = {name: [] for name in views}
    for _ in range(VIEWS):
        for name, view in views.items():
            times_ms[name].append(page.evaluate(_TIME_VIEW, view))
            time.sleep(0.3)
    for name, each in times_ms.items():
        _report(f"{name}, the hub's answer", [answer_ms for answer_ms, _ in each])
        _report(f"{name}, painted", [painted_ms for _, painted_ms in each])


def _measure_files(page: Page, url: str, pid: int) -> None:
    since = {days: f"start={time.time() - days * 86_400:.0f}" for days in (1, 30)}
    for name, path in {
        "A day's report": f"people/{name_of(0)}/report.html?{since[1]}",
        "A month's report": f"people/{name_of(0)}/report.html?{since[30]}",
        "A month's cohort as CSV": f"cohort.csv?{since[30]}",
    }.items():
        before_s = cpu_s(pid)
        assert page.request.get(f"{url}/api/v1/{path}", timeout=0).ok
        peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        print(f"{name}: {cpu_s(pid) - before_s:.1f} s of CPU; the hub's peak is {int(peak) / 1024:.0f} MiB")


def _measure_recovery(state: HubState, fleet: Fleet) -> None:
    began_s = time.monotonic()
    wait_until(lambda: _is_healthy(state))
    _wait_for_journals(state, fleet)
    print(f"Killed for {DOWN_S} s: whole again {time.monotonic() - began_s:.0f} s after the restart")
    fleet.is_measuring.clear()
    time.sleep(1)
    _wait_for_journals(state, fleet)

    query = select(devices.c.name, messages.c.seq, messages.c.payload).select_from(
        streams.join(devices).join(messages, messages.c.stream_id == streams.c.id)
    )
    with state.database.read() as connection:
        rows = connection.execute(query.where(streams.c.name == "benchmark")).all()
    intact = {
        (name, seq) for name, seq, payload in rows if unpack(payload) == fleet.journals[name][seq - 1].payload
    }
    lost, twice = fleet.journalled - len(intact), len(rows) - len(intact)
    print(
        f"Sent {fleet.journalled:,}, of which {fleet.resent:,} again on request: {lost} lost, {twice} twice"
    )
    sys.exit(1 if lost or twice else 0)


def _wait_for_journals(state: HubState, fleet: Fleet) -> None:
    """Until the hub holds all that the devices have journalled by now, or the time is up."""
    lengths = {name: len(journal) for name, journal in fleet.journals.items()}
    query = (
        select(devices.c.name, streams.c.last_seq, streams.c.gaps)
        .join(streams)
        .where(streams.c.name == "benchmark")
    )
    for _ in range(RECOVERY_LIMIT_S):
        time.sleep(1)
        with state.database.read() as connection:
            complete = {
                name: gaps[0][0] - 1 if gaps else last for name, last, gaps in connection.execute(query).all()
            }
        if all(complete.get(name, 0) >= length for name, length in lengths.items()):
            return
    print(f"Not whole after {RECOVERY_LIMIT_S} s")


def _report(name: str, times_ms: list[float]) -> None:
    median, p99, worst = np.percentile(times_ms, [50, 99, 100], method="higher")
    print(
        f"{name}: median {median:.0f} ms, 99th percentile {p99:.0f}, worst {worst:.0f} of {len(times_ms)}",
        flush=True,
    )


def _total(measure: Callable[[int], float], pids: list[int]) -> float:
    total = 0.0
    for pid in pids:
        with suppress(OSError):  # PostgreSQL's helpers come and go.
            total += measure(pid)
    return total


def _is_healthy(state: HubState) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{state.config.page_url}/healthz", trust_env=False).is_success
    time.sleep(0.5)
    return False


@contextmanager
def _running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def _browser() -> Iterator[Page]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


if __name__ == "__main__":
    main()
