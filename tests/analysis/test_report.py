import re
from datetime import datetime

import numpy as np
import pytest

import pulsegate
from pulsegate.analysis import Failure, report, symptoms, wording
from pulsegate.analysis.result import Analysis, Beats, EpisodeSpan, RiskChange, Stretch
from pulsegate.analysis.timeline import Timeline
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import TABLE
from pulsegate.recordings import Mark
from pulsegate.simulators.patient import VirtualPatient
from tests.support.printing import (
    A4_TEXT_WIDTH_PX,
    LETTER_TEXT_HEIGHT_PX,
    PX_PER_MM,
    printed_page,
    right_edge_px,
)

NAME = "<img src=x onerror=alert(1)>.csv"


def week(episodes, start=None):
    times_s = np.cumsum(np.random.default_rng(0).uniform(0.8, 0.9, 700_000))
    analysis = Analysis(
        file="week",
        start=start,
        kind="ecg",
        rate_hz=250,
        duration_s=times_s[-1],
        recorded=[Stretch(0, times_s[-1], "ecg")],
        heart_rate_bpm=70,
        rhythm="af",
        beats=Beats(times_s.tolist(), list("N" * 98 + "SV") * 7000),
        episodes=episodes,
        risk=[RiskChange(0, Level.LOW, [])],
        blood_pressure=None,
        blood_pressure_reason=None,
        notes=[],
        models={},
    )
    timeline = Timeline.of(analysis)
    analysis.episodes = list(map(timeline.with_rates, episodes))
    analysis.summary, analysis.hrv = timeline.summary(), timeline.hrv(0, 3600)
    analysis.days = timeline.periods([0, 86_400, times_s[-1]])
    return analysis


def test_the_page_draws_everything_to_scale_and_asks_for_nothing(tmp_path):
    result = pulsegate.analyze(VirtualPatient("vt", seed=2).take(40, 250).ecg_mv, 250, unit="mV")
    result.report(path := tmp_path / "report.html", name=NAME)
    with printed_page() as page:
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert (page.inner_text("h1"), page.inner_text("thead b"), page.locator("img").count()) == (
            NAME,
            NAME,
            0,
        )
        for figure in ("path.raw", "path.rate", "path.normal", "rect.high"):
            assert page.locator(figure).first.bounding_box()["width"] > 5, figure
        assert page.locator(".beats text").count() == len(result.beats)
        size = "node => [node.getBoundingClientRect().width, node.getBoundingClientRect().height]"
        assert page.locator("path.trace").first.evaluate(size)[0] / PX_PER_MM == pytest.approx(
            7 * 25, abs=0.5
        )
        assert page.locator("path.millivolt").first.evaluate(size)[1] / PX_PER_MM == pytest.approx(
            10, abs=0.1
        )
        assert right_edge_px(page) <= A4_TEXT_WIDTH_PX
        assert (requests, complaints) == ([path.as_uri()], [])


def test_a_week_with_every_finding_is_summed_up_on_the_first_page():
    kinds = [kind for kind, reason in TABLE.items() if reason.is_listed]
    episodes = [EpisodeSpan(kinds[n % len(kinds)], 500 * n, 500 * n + 80, 500 * n) for n in range(1100)]
    analysis = week(episodes, datetime.fromisoformat("2026-12-30 09:15"))
    text = report.render_page([report.render_section(analysis, None, "home01")])
    assert len(text) < 500_000
    with printed_page() as page:
        page.set_content(text)
        assert page.locator(".after-first").bounding_box()["y"] < LETTER_TEXT_HEIGHT_PX
        assert page.locator("rect.af").count() > 7 and right_edge_px(page) <= A4_TEXT_WIDTH_PX


def test_a_short_asystole_comes_before_a_thousand_long_episodes_and_has_its_clock_time():
    episodes = [EpisodeSpan("bradycardia", 60 * n, 60 * n + 30, 60 * n) for n in range(1000)]
    episodes.append(EpisodeSpan("asystole", 68_494, 68_499, 68_498))
    analysis = week(episodes, datetime.fromisoformat("2026-12-30 09:15"))
    section = report.render_section(analysis, None, "home01")
    assert re.search(r"<li><b[^>]*>No heartbeat[^\n]*31 Dec 04:16:34", section.split("</li>")[0])
    assert "<td>31 Dec 04:16:34</td>" in section and "The 50 most serious of 1,001" in section
    assert re.search(r"Episodes +No heartbeat", wording.summary(analysis))
    analysis.start = None
    assert all(part in wording.summary(analysis) for part in ("from 19:01:34", "elapsed time"))


def test_a_long_recording_gets_strips_of_its_episodes_and_rates(tmp_path):
    ecg_mv = VirtualPatient(seed=2).take(200, 250).ecg_mv
    ecg_mv[25_000:27_500] = VirtualPatient("asystole", seed=2).take(60, 250).ecg_mv[-2500:]
    pulsegate.analyze(ecg_mv * 700, 250).report(tmp_path / "a.html")
    text = (tmp_path / "a.html").read_text()
    headings = re.findall(r"<figcaption><b[^>]*>([^<]+)", text)
    assert "asystole" in headings[0] and {"The slowest rate", "The fastest rate"} < set(headings)
    assert "height not calibrated" in text and "mm/mV" not in text


@pytest.mark.parametrize("samples", [np.zeros(5000), np.full(5000, np.nan), np.full(50_000, np.nan)])
def test_a_recording_without_beats_still_gives_a_page_and_rules_nothing_out(tmp_path, samples):
    pulsegate.analyze(samples, 250).report(tmp_path / "a.html")
    text = (tmp_path / "a.html").read_text()
    assert "none to be seen" in text and "nan" not in text and "was found" not in text


def test_a_failure_s_text_stays_text():
    assert "<img" not in report.render_page([], [Failure(NAME, NAME)])


def test_a_reason_is_shown_with_its_own_length():
    ecg_mv = VirtualPatient(seed=2).take(120, 250).ecg_mv
    ecg_mv[10_000:20_000] = np.nan
    assert re.search(
        r"Risk unknown .*No samples are arriving \(4\d s\); Warming up \(6",
        repr(pulsegate.analyze(ecg_mv, 250)),
    )


@pytest.mark.parametrize(
    ("time_s", "found"),
    [(960, "None was found"), (980, "No heartbeat"), (1060, "No heartbeat"), (1070, "None was found")],
)
def test_a_symptom_stands_beside_the_episodes_around_it(time_s, found):
    analysis = week([EpisodeSpan("asystole", 1000, 1005, 1004)], datetime.fromisoformat("2026-12-30 09:15"))
    _, note, episodes = symptoms.row(Mark(time_s, "faint"), analysis)
    assert note == "faint" and episodes.startswith(found)
