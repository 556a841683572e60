"""A real PostgreSQL on loopback, with TLS, and a new database in it for each test."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import quote, urlencode

from sqlalchemy import URL, NullPool, create_engine
from sqlalchemy.exc import OperationalError

from tests.support.aws.emulator import wait_for
from tests.support.catalogs.https import Authority
from tests.support.paths import CACHE

IS_ROOT = os.geteuid() == 0
# The server refuses to run as root, so for root it runs as a user who cannot enter root's home.
PROGRAMS = (Path("/var/cache/icepress") if IS_ROOT else CACHE) / "postgresql-18.6" / "bin"

ADMINISTRATOR = "administrator"
# It owns each test's database. The other roles have its rights, and the same password.
OWNER = "lake"
PASSWORD = "password-7f3a9c"
ONLY_WITH_TLS = "only_with_tls"
ONLY_WITHOUT_TLS = "only_without_tls"
BY_CERTIFICATE = "by_certificate"

# The first line that fits a connection decides how it signs in.
ACCESS_RULES = f"""
local     all {ADMINISTRATOR}                 trust
local     all all                             scram-sha-256
hostssl   all {BY_CERTIFICATE}   127.0.0.1/32 cert
host      all {BY_CERTIFICATE}   127.0.0.1/32 reject
hostnossl all {ONLY_WITH_TLS}    127.0.0.1/32 reject
hostssl   all {ONLY_WITHOUT_TLS} 127.0.0.1/32 reject
host      all all                127.0.0.1/32 scram-sha-256
"""

_numbers = itertools.count()


class Certificates(Authority):
    """Beside `server`, it has signed `client`, and `misnamed`, which is for another host.

    Three more are of kinds that libpq takes though they are out of date:
    `self-signed` is its own authority, `common-name` lacks a subjectAltName, and `version-1` has
    no extension at all.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        super().__init__(folder)
        authority = ("-CA", "authority.pem", "-CAkey", "authority.key")
        signed = (*authority, "-addext", "basicConstraints=critical,CA:FALSE")
        self._issue("client", *signed, "-subj", f"/CN={BY_CERTIFICATE}")
        self._issue("misnamed", *signed, "-addext", "subjectAltName=DNS:elsewhere.invalid")

        self._issue(
            "self-signed",
            *("-addext", "basicConstraints=critical,CA:TRUE"),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
        )
        self._issue("common-name", *signed, "-subj", "/CN=127.0.0.1")
        # An OpenSSL that lacks this flag makes version 1 unasked.
        usage = subprocess.run(["openssl", "req", "-help"], capture_output=True, text=True)
        flags = ["-x509v1"] if "-x509v1" in usage.stdout + usage.stderr else []
        self._issue("version-1", *authority, *flags, "-subj", f"/CN={BY_CERTIFICATE}")

    def certificate(self, name: str) -> Path:
        return self._folder / f"{name}.pem"

    def key(self, name: str) -> Path:
        return self._folder / f"{name}.key"


class Postgresql:
    """It listens on `port` of 127.0.0.1, and on a Unix socket in `folder`."""

    def __init__(self) -> None:
        if not PROGRAMS.is_dir():
            raise FileNotFoundError(f"{PROGRAMS} is missing: run tests/run once")
        # A socket's path must be short, and the server's user must be able to reach it.
        self.folder = Path(mkdtemp(prefix="icepress-postgresql-", dir="/tmp"))
        self.certificates = Certificates(self.folder / "certificates")
        self._log = self.folder / "postgresql.log"
        # Bound but not listening, so that a connection to it fails at once.
        self._refusing = socket.socket()
        self._refusing.bind(("127.0.0.1", 0))
        self.closed_port: int = self._refusing.getsockname()[1]
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port: int = probe.getsockname()[1]

        self._data = self._make_cluster()
        self._launch()
        self.query(f"CREATE ROLE {OWNER} LOGIN PASSWORD '{PASSWORD}'")
        for role in (ONLY_WITH_TLS, ONLY_WITHOUT_TLS, BY_CERTIFICATE):
            self.query(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' IN ROLE {OWNER}")

    def close(self) -> None:
        # At this signal it ends its other processes, and saves nothing.
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        self._refusing.close()
        shutil.rmtree(self.folder)

    def no_default_server(self) -> dict[str, str]:
        """The variables that keep a client which misreads a URI from the machine's own server."""
        return {"PGHOST": "127.0.0.1", "PGPORT": str(self.closed_port)}

    def query(self, statement: str, *values: object, database: str = "postgres") -> list[Any]:
        """Runs SQL as the administrator. `%s` stands for a value."""
        url = URL.create(
            "postgresql+psycopg2",
            ADMINISTRATOR,
            port=self.port,
            database=database,
            query={"host": str(self.folder)},
        )
        engine = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            result = connection.exec_driver_sql(statement, values)
            return [tuple(row) for row in result] if result.returns_rows else []

    @contextmanager
    def database(self, name: str | None = None) -> Iterator["Database"]:
        name = name or f"lake_{next(_numbers)}"
        self.query(f'CREATE DATABASE "{name}" OWNER {OWNER}')
        try:
            yield Database(self, name)
        finally:
            self.query(f'DROP DATABASE "{name}" WITH (FORCE)')

    def new_role(self, password: str = PASSWORD, prefix: str = "role", owns: bool = True) -> str:
        """With `owns`, it has the owner's rights, and otherwise none."""
        name = f"{prefix}_{next(_numbers)}"
        membership = f"IN ROLE {OWNER}" if owns else ""
        self.query(f'CREATE ROLE "{name}" LOGIN PASSWORD %s {membership}', password)
        return name

    @contextmanager
    def changed(self, **settings: object) -> Iterator[None]:
        """New connections find these settings for a while."""
        before = {name: self.query(f"SHOW {name}")[0][0] for name in settings}
        self._reconfigure(settings)
        try:
            yield
        finally:
            self._reconfigure(before)

    def presenting(self, name: str) -> AbstractContextManager[None]:
        """New connections are shown another of `certificates` for a while."""
        return self.changed(
            ssl_cert_file=self.certificates.certificate(name),
            ssl_key_file=self.certificates.key(name),
        )

    @contextmanager
    def as_standby(self) -> Iterator[None]:
        """It restarts as a standby that has no primary, and is promoted at the end."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait()
        (self._data / "standby.signal").touch()
        self._launch()
        try:
            yield
        finally:
            self.query("SELECT pg_promote()")

    def log(self) -> list[str]:
        return self._log.read_text(errors="replace").splitlines()

    def _reconfigure(self, settings: dict[str, object]) -> None:
        for name, value in settings.items():
            self.query(f"ALTER SYSTEM SET {name} = %s", str(value))
        loaded = self.query("SELECT pg_conf_load_time()")
        self.query("SELECT pg_reload_conf()")
        wait_for(lambda: self.query("SELECT pg_conf_load_time()") != loaded)

    def _make_cluster(self) -> Path:
        if IS_ROOT:
            for path in (self.folder, *self.folder.rglob("*")):
                shutil.chown(path, "nobody")
        data = self.folder / "data"
        options = ("--no-sync", "--encoding=UTF8", "--locale=C", f"--username={ADMINISTRATOR}")
        assert self._start("initdb", *options, data).wait() == 0, self.log()

        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": self.folder,
            "ssl": "on",
            "ssl_cert_file": self.certificates.certificate("server"),
            "ssl_key_file": self.certificates.key("server"),
            "ssl_ca_file": self.certificates.bundle,
            "log_connections": "authorization",
            "log_statement": "ddl",
            "log_line_prefix": "%d %u ",
            "fsync": "off",
            "autovacuum": "off",
            "shared_buffers": "16MB",
            # This leaves nothing in /dev/shm, which is small in a container.
            "dynamic_shared_memory_type": "mmap",
        }
        lines = (f"{name} = '{value}'\n" for name, value in settings.items())
        (data / "postgresql.conf").write_text("".join(lines))
        (data / "pg_hba.conf").write_text(ACCESS_RULES)
        return data

    def _launch(self) -> None:
        self._process = self._start("postgres", "-D", self._data)
        wait_for(self._answers)

    def _start(self, program: str, *arguments: object) -> subprocess.Popen[bytes]:
        user: dict[str, Any] = {}
        if IS_ROOT:
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with self._log.open("a") as log:
            return subprocess.Popen(
                [PROGRAMS / program, *map(str, arguments)],
                env={"TZ": "UTC"},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                **user,
            )

    def _answers(self) -> bool:
        assert self._process.poll() is None, self.log()
        try:
            return bool(self.query("SELECT 1"))
        except OperationalError:
            return False


@dataclass(frozen=True)
class Database:
    server: Postgresql
    name: str

    def uri(
        self,
        scheme: str = "postgresql",
        user: str = OWNER,
        password: str | None = PASSWORD,
        port: int | None = None,
        **parameters: object,
    ) -> str:
        """The URI as libpq and SQLAlchemy take it."""
        login = quote(user, safe="")
        if password is not None:
            login += ":" + quote(password, safe="")
        uri = f"{scheme}://{login}@{self._address(port)}"
        return f"{uri}?{urlencode(parameters, quote_via=quote)}" if parameters else uri

    def socket_uri(self, scheme: str = "postgresql") -> str:
        """The URI that leads to the server's Unix socket."""
        place = urlencode({"host": self.server.folder, "port": self.server.port})
        return f"{scheme}://{OWNER}:{PASSWORD}@/{self.name}?{place}"

    def jdbc_uri(self, **parameters: object) -> str:
        """The URI as Java's driver takes it, in whose parameters `+` is a space."""
        uri = f"jdbc:postgresql://{self._address(None)}"
        return f"{uri}?{urlencode(parameters)}" if parameters else uri

    def query(self, statement: str, *values: object) -> list[Any]:
        return self.server.query(statement, *values, database=self.name)

    def log_of(self, role: str) -> list[str]:
        """What the server has logged of a role in this database: connections, DDL and errors."""
        return [line for line in self.server.log() if line.startswith(f"{self.name} {role} ")]

    def _address(self, port: int | None) -> str:
        return f"127.0.0.1:{port or self.server.port}/{quote(self.name, safe='')}"
