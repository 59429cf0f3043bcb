"""Starts temporary PostgreSQL and MariaDB servers on loopback, each with its own directory and port."""

import getpass
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

lazy import pymysql
lazy import trustme

from support.queries import skip_unavailable


class Server(NamedTuple):
    """`ca_file` signed the server's certificate, which is valid for 127.0.0.1 but not for localhost."""

    url: str
    ca_file: Path


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} seconds"
        time.sleep(0.05)


def find_program(name, *directories):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, directories)]))
    if path is None or os.name == "nt":
        skip_unavailable(f"starting a database server requires {name} on Linux or macOS")
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_program(arguments, **options):
    process = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr


@contextmanager
def create_server_directory():
    """Yield a directory with ca.pem and server.pem. pytest's own is private to one user, and its
    path can be too long for a Unix socket."""
    with TemporaryDirectory(prefix="dmxlite-") as name:
        directory = Path(name)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(directory / "ca.pem")
        certificate = authority.issue_cert("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
        (directory / "server.pem").chmod(0o600)
        yield directory


@contextmanager
def run_server(arguments, directory, ready_message, stop_signal, **options):
    log_path = directory / "server.log"
    with log_path.open("w") as log, subprocess.Popen(arguments, stdout=log, stderr=log, **options) as process:
        try:
            wait_until(lambda: process.poll() is not None or ready_message in log_path.read_text())
            assert process.poll() is None, log_path.read_text()
            yield
        finally:
            process.send_signal(stop_signal)


@contextmanager
def start_postgres():
    debian_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb, postgres = (find_program(name, *debian_directories) for name in ("initdb", "postgres"))
    password = secrets.token_hex(12)
    with create_server_directory() as directory:
        (directory / "password").write_text(password)
        options = {"cwd": directory}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            options["user"] = "nobody"
            for path in (directory, *directory.iterdir()):
                shutil.chown(path, "nobody")
        run_program(
            [initdb, "-D", "data", "-U", "dmxlite", "--pwfile=password", "--auth=scram-sha-256",
             "--encoding=UTF8", "--locale=C", "--no-sync"],
            **options,
        )  # fmt: skip
        port = find_free_port()
        arguments = [
            postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "--fsync=off", "--ssl=on",
            f"--ssl_cert_file={directory}/server.pem", f"--ssl_key_file={directory}/server.pem",
        ]  # fmt: skip
        with run_server(arguments, directory, "ready to accept connections", signal.SIGQUIT, **options):
            yield Server(f"postgresql://dmxlite:{password}@127.0.0.1:{port}/postgres", directory / "ca.pem")


@contextmanager
def start_mariadb():
    installer, mariadbd = (find_program(name, "/usr/sbin") for name in ("mariadb-install-db", "mariadbd"))
    password = secrets.token_hex(12)
    with create_server_directory() as directory:
        common_arguments = [
            "--no-defaults", f"--datadir={directory}/data", f"--user={getpass.getuser()}",
            "--innodb-log-file-size=8M", "--innodb-flush-method=nosync", "--skip-name-resolve",
        ]  # fmt: skip
        run_program([installer, *common_arguments, "--skip-test-db"])
        (directory / "init.sql").write_text(
            "CREATE DATABASE dmxlite CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO dmxlite@'127.0.0.1' IDENTIFIED BY '{password}' WITH GRANT OPTION;\n"
        )
        port = find_free_port()
        arguments = [
            mariadbd, *common_arguments, "--bind-address=127.0.0.1", f"--port={port}",
            f"--socket={directory}/socket", f"--init-file={directory}/init.sql",
            f"--ssl-cert={directory}/server.pem", f"--ssl-key={directory}/server.pem",
        ]  # fmt: skip
        with run_server(arguments, directory, "ready for connections", signal.SIGKILL):
            yield Server(f"mysql://dmxlite:{password}@127.0.0.1:{port}/dmxlite", directory / "ca.pem")


def connect_mysql(url):
    """Return a writable PyMySQL connection to `url`, a parsed `DatabaseUrl`."""
    return pymysql.connect(
        host=url.host,
        port=int(url.port or 3306),
        user=url.user,
        password=url.password,
        database=url.database,
        autocommit=True,
    )
