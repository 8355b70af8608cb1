"""Pages as Chromium lays them out for paper."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

PX_PER_MM = 96 / 25.4
A4_TEXT_WIDTH_PX = round(186 * PX_PER_MM)
LETTER_TEXT_HEIGHT_PX = round(255 * PX_PER_MM)


@contextmanager
def printed_page():
    """As narrow as A4 and as short as Letter, within the margins."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        size = {"width": A4_TEXT_WIDTH_PX, "height": LETTER_TEXT_HEIGHT_PX}
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport=size)
        page.emulate_media(media="print")
        yield page


def right_edge_px(page):
    edges = "nodes => Math.max(...nodes.map(node => node.getBoundingClientRect().right))"
    return page.eval_on_selector_all("table, td, figure, img, .wide > svg, text", edges)
