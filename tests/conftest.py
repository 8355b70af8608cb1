import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.mosquitto import Mosquitto

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    if "PULSEGATE_DATA" not in os.environ:
        pytest.skip("PULSEGATE_DATA does not name the folder of public recordings")
    return Path(os.environ["PULSEGATE_DATA"]).resolve()


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres  # Flower's environment has no psycopg.

    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


def pytest_sessionfinish(session):
    """With PULSEGATE_NO_SKIPS set, a skipped test fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("PULSEGATE_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
