import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psycopg
import pytest
from hypothesis import settings

from tinyholter import models
from tinyholter.engines.micropython import Interpreter
from tinyholter.library import Library

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# A background job ignores Ctrl-C, and the commands that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parents[1]


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(os.environ.get("HOLTER_DATA", "no-such-directory"))
    if not (directory / "mitdb" / "100.hea").exists():
        skip_or_fail("HOLTER_DATA does not name a directory with PhysioNet's databases")
    return directory


@pytest.fixture(scope="session")
def shipped_models():
    return models.load()


def _find_micropython(bits):
    program = ROOT / ".tools" / f"micropython{bits}"
    if not program.exists():
        skip_or_fail(f"there is no {bits}-bit MicroPython; tools/fetch_micropython.py fetches it")
    return Interpreter.find(str(program))


@pytest.fixture(scope="session")
def micropython64():
    return _find_micropython(64)


@pytest.fixture(scope="session")
def micropython32():
    return _find_micropython(32)


@pytest.fixture(scope="session")
def find_executable():
    """A function that returns the path of the first installed program among its arguments."""

    def find(*names):
        return next(filter(None, map(shutil.which, names)), None) or skip_or_fail(
            f"{names[0]} is not installed"
        )

    return find


@pytest.fixture
def library(tmp_path):
    with Library(tmp_path / "library.sqlite") as open_library:
        yield open_library


class CliRunner:
    """The real `holter`, with the test's own library and working directory."""

    def __init__(self, directory):
        self.directory = directory
        self.environment = {**os.environ, "HOLTER_LIBRARY": str(directory / "library.sqlite")}
        if "HOLTER_DATA" in os.environ:
            self.environment["HOLTER_DATA"] = os.path.abspath(os.environ["HOLTER_DATA"])

    @contextlib.contextmanager
    def start(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "tinyholter", *map(str, arguments)]
        options = {"cwd": self.directory, "env": self.environment, "text": True, **pipes}
        with subprocess.Popen(command, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def _run(self, arguments, stdin):
        with self.start(*arguments) as process:
            stdout, stderr = process.communicate(stdin, timeout=400)
        return process.returncode, stdout, stderr

    def __call__(self, *arguments, stdin=""):
        exit_code, stdout, stderr = self._run(arguments, stdin)
        assert exit_code == 0, stderr
        return stdout

    def run_json(self, *arguments, stdin=""):
        return [json.loads(line) for line in self(*arguments, "--json", stdin=stdin).splitlines()]

    def run_failing(self, *arguments, stdin=""):
        """Assert that the command fails with a one-line error, and return that line."""
        exit_code, _, stderr = self._run(arguments, stdin)
        lines = [line for line in stderr.splitlines() if not line.startswith("compiling")]
        assert exit_code != 0 and len(lines) == 1 and lines[0].startswith("holter: "), stderr
        return lines[0]


@pytest.fixture
def holter(tmp_path):
    return CliRunner(tmp_path)


@pytest.fixture(scope="session")
def postgresql_server():
    """The URL template of a PostgreSQL server on a socket in a temporary directory."""
    initdb_path = shutil.which("initdb") or max(
        glob("/usr/lib/postgresql/*/bin/initdb"), default=None
    )
    if not initdb_path or os.name != "posix":
        skip_or_fail("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with TemporaryDirectory() as directory:

        def run(program, *arguments):
            command = [Path(initdb_path).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(directory, user)
        run("initdb", "--auth=trust", "--username=holter", "--no-sync", "--encoding=UTF8")
        run("pg_ctl", "start", "--log=log", f"--options=-k {directory} -h ''")
        yield f"postgresql://holter@/{{}}?host={directory}"
        run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(params=["sqlite", "postgresql"])
def library_location(request, tmp_path):
    """The path or URL of an empty library, for each database backend."""
    if request.param == "sqlite":
        return str(tmp_path / "library.sqlite")
    server, name = request.getfixturevalue("postgresql_server"), f"test_{uuid4().hex}"
    with psycopg.connect(server.format("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return server.format(name)
