import pytest

import dmxlite
from support.server import create_catalog, start_server


@pytest.fixture(scope="session")
def server_arguments(tmp_path_factory):
    return create_catalog(tmp_path_factory.mktemp("server"))


@pytest.fixture(scope="session")
def server(server_arguments):
    """A server without --allow-write."""
    with start_server(*server_arguments) as server:
        yield server


@pytest.fixture(scope="session")
def library(server_arguments):
    """A direct connection to the server's catalog, which gives the expected results."""
    with dmxlite.connect(server_arguments[1]) as connection:
        yield connection
