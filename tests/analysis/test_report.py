import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from pulsegate.analysis import Failure, analyze_recording, report
from pulsegate.analysis.result import Beats, EpisodeSpan
from pulsegate.gateway.monitor import load_models
from pulsegate.recordings import Recording, Track
from pulsegate.simulators.patient import VirtualPatient

NAME = "<img src=x onerror=alert(1)>.csv"


def analysed(samples):
    track = Track(
        kind="ecg", rate_hz=250, length=len(samples), read=lambda a, b: (samples[a:b], None), mv_per_unit=1
    )
    recording = Recording(tracks=[track])
    return analyze_recording(recording, load_models(), name=NAME), recording


def test_the_page_draws_everything_and_asks_for_nothing(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    analysis, recording = analysed(VirtualPatient("vt", seed=2).take(40).ecg_mv)
    path = tmp_path / "report.html"
    path.write_text(report.render_page([report.render_section(analysis, recording)], [Failure(NAME, NAME)]))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert (page.inner_text("h1"), page.locator("img").count()) == (NAME, 0)
        for figure in ("path.raw", "path.trace", "path.rate", "path.normal", "rect.high"):
            assert page.locator(figure).first.bounding_box()["width"] > 5, figure
        assert page.locator("figure:not(.episode) .beats text").count() == len(analysis.beats.time_s)
        assert page.locator(".episode svg").count() == len(analysis.episodes) > 0
        assert (requests, complaints) == ([path.as_uri()], [])


@pytest.mark.parametrize("samples", [np.zeros(5000), np.full(5000, np.nan), np.ones(1)])
def test_a_recording_without_beats_still_gives_a_page(samples):
    section = report.render_section(*analysed(samples))
    assert "none to be seen" in section and "nan" not in section


def test_a_day_full_of_episodes_stays_small_and_shows_the_worst(monkeypatch):
    monkeypatch.setattr(report, "MAX_EPISODE_STRIPS", 20)
    analysis, recording = analysed(VirtualPatient(seed=2).take(20).ecg_mv)
    times_s = np.cumsum(np.random.default_rng(0).uniform(0.4, 1.3, 100_000)).tolist()
    analysis.duration_s, analysis.beats = times_s[-1], Beats(times_s, ["N"] * len(times_s))
    analysis.episodes = [EpisodeSpan("af", 60 * i, 60 * i + 30, 60 * i) for i in range(1000)]
    analysis.episodes.append(EpisodeSpan("asystole", 80_000, 80_005, 80_004))
    section = report.render_section(analysis, recording)
    assert len(section) < 600_000
    assert "The 20 most serious of 1001" in section and "from 22:13:20" in section
