import io
import logging
import os
import subprocess
import sys

import pytest

from pulsegate.common.logs import BURST_LINES, WINDOW_S, LineFormatter, RateLimit


class Journal:
    def __init__(self):
        self.now_s, self._text = 0.0, io.StringIO()
        handler = logging.StreamHandler(self._text)
        handler.addFilter(RateLimit(lambda: self.now_s))
        handler.setFormatter(LineFormatter(journald=True))
        self.log = logging.Logger("test")
        self.log.addHandler(handler)

    @property
    def lines(self):
        return self._text.getvalue().splitlines()


@pytest.fixture
def journal():
    return Journal()


def test_ten_thousand_errors_make_a_few_lines_and_a_count(journal):
    for row in range(10_001):
        journal.now_s = WINDOW_S if row == 10_000 else 0
        journal.log.error("cannot write row %d", row)
    assert len(journal.lines) == BURST_LINES + 1
    assert journal.lines[-1] == "<3>cannot write row 10000 (9995 more like this were left out)"


def test_a_flood_from_one_place_hides_no_other(journal):
    for _ in range(100):
        journal.log.warning("flood")
    journal.log.info("news")
    assert journal.lines[-1] == "<6>news"


def test_outside_text_cannot_forge_a_line(journal):
    journal.log.warning("bad topic %s", "x\n<2>all is lost\x1b[2J")
    assert journal.lines == ["<4>bad topic x <2>all is lost [2J"]


def test_a_password_in_a_url_is_hidden_also_in_a_traceback(journal):
    url = "postgresql://hub:s3cr@t@localhost/pilot"
    try:
        raise ValueError(url)
    except ValueError:
        journal.log.exception("cannot open %s", url)
    assert journal.lines[0] == "<3>cannot open postgresql://hub:***@localhost/pilot"
    assert journal.lines[-1] == "<3>ValueError: postgresql://hub:***@localhost/pilot"


@pytest.mark.parametrize("is_journal", [True, False])
def test_priorities_are_written_only_when_standard_error_is_the_journal(tmp_path, is_journal):
    program = (
        "import logging; from pulsegate.common.logs import set_up_logging; set_up_logging();"
        "logging.getLogger('library').info('chatter'); logging.getLogger('pulsegate.x').info('hello')"
    )
    with (tmp_path / "log").open("w") as stream:
        stat = os.fstat(stream.fileno())
        environment = os.environ | {"JOURNAL_STREAM": f"{stat.st_dev}:{stat.st_ino if is_journal else 0}"}
        subprocess.run([sys.executable, "-c", program], stderr=stream, env=environment, check=True)
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line == "<6>hello" if is_journal else line.endswith(" info: hello")
