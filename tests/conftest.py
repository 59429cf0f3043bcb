import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import dmxlite
from support.database_servers import start_mariadb, start_postgres
from support.example_models import ALGORITHM_NAMES, train_example
from support.queries import skip_unavailable

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, and the Ctrl-C tests would then wait forever.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--update-golden", action="store_true", help="rewrite golden results and generated pages"
    )


@pytest.fixture
def con():
    with dmxlite.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def data():
    """The directory that holds adventureworks/ and public/."""
    directory = os.environ.get("DMXLITE_TEST_DATA")
    if not directory or not Path(directory).is_dir():
        skip_unavailable("DMXLITE_TEST_DATA does not name the directory of real data sets")
    return Path(directory)


@pytest.fixture(scope="session")
def postgres_server():
    with start_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    with start_mariadb() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_url(request):
    return os.environ.get("DMXLITE_TEST_POSTGRES") or request.getfixturevalue("postgres_server").url


@pytest.fixture(scope="session")
def mysql_url(request):
    return os.environ.get("DMXLITE_TEST_MYSQL") or request.getfixturevalue("mysql_server").url


@pytest.fixture(scope="session")
def models():
    """A connection with a trained model of each algorithm, under the algorithm's name. Only for reading."""
    with dmxlite.connect() as con:
        for name in ALGORITHM_NAMES:
            train_example(con, name, name, size=300)
        yield con
