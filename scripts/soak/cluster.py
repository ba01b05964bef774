"""A soak's database, its Temporal behind a proxy, two web processes and two workers."""

import json
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from sqlalchemy import NullPool, create_engine, text

import tenuto
from scripts import release
from scripts.processes import Process, free_port
from scripts.proxy import Proxy
from scripts.servers import MariaDBServer, MySQLServer, PostgresServer, TemporalServer
from scripts.soak import sabotage
from scripts.soak.network import Network
from tenuto._features.outbox.quick_send import finish_sending

WEB, WORKERS = ("web 1", "web 2"), ("worker 1", "worker 2")
RECYCLED = WORKERS[1]
_SERVERS = {"postgres": PostgresServer, "mysql": MySQLServer, "mariadb": MariaDBServer}
_LEVELS = {"repeatable": "REPEATABLE READ", "committed": "READ COMMITTED"}
_TEMPORAL_OPTIONS = (
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=OFF",
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=10000",
    '--dynamic-config-value=history.workflowIdReuseMinimalInterval="0s"',
)
_TABLES = (
    "CREATE TABLE transactions (number int PRIMARY KEY)",
    "CREATE TABLE requests (number int PRIMARY KEY)",
    "CREATE TABLE job_requests (number int PRIMARY KEY)",
    "CREATE TABLE ledger (number int, label varchar(20))",
    "CREATE INDEX by_number ON ledger (number)",
)


def caller_app(env=os.environ, **settings):
    """The app that the stories of jobs use. Its calls pass through the proxy too."""
    config = json.loads(env["SOAK"])
    if config["without"]:
        sabotage.FIXES[config["without"]]()
    return tenuto.Temporal(
        address=env["TEMPORAL_ADDRESS"],
        modules=["scripts.soak.flows", "scripts.soak.jobs"],
        encryption_keys=config["keys"],
        rpc_timeout=8,
        **settings,
    )


class Cluster(ExitStack):
    def __init__(self, setup, *, without=None, is_release=False):
        """`setup` is like "django-mysql-repeatable-encrypted"."""
        super().__init__()
        self.framework, self._product, *self._traits = setup.split("-")
        self._is_release = is_release
        keys = {"soak": "A" * 43 + "="} if "encrypted" in self._traits else None
        self._config = {"keys": keys, "without": without, "skew": 0, "cache": 1000}
        self._config["has_jobs"] = not is_release
        self.ports = {name: free_port() for name in WEB}
        self.processes = {}

    def open(self):
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tenuto-")))
        self._env = (
            {"PYTHONPATH": release.export(release.FIRST, self.directory)}
            if self._is_release
            else {}
        )
        self._open_database()
        self.temporal = self.enter_context(TemporalServer(*_TEMPORAL_OPTIONS, lasting=True))
        self.network = Network()
        self._proxy = self.enter_context(Proxy(self.temporal.address, self.network.handle))
        own = tenuto.Temporal(address=self.temporal.address, encryption_keys=self._config["keys"])
        self.client = own.aclient.sdk
        self._attempts = self.directory / "attempts"
        self._attempts.touch()
        self.caller_engine = create_engine(self._config["url"], **self._config["engine"])
        self.callback(self.caller_engine.dispose)
        self.caller = caller_app(self.env(), database=self.caller_engine)
        self.callback(finish_sending)
        for statement in _TABLES:
            self.query(statement)
        setup = self._spawn(sys.executable, "-c", f"import {self._module} as m; m.create_tables()")
        if setup.wait():
            raise RuntimeError(setup.output)
        for name in (*WEB, *WORKERS):
            self.start(name)

    def query(self, sql):
        with self._engine.begin() as connection:
            result = connection.execute(text(sql))
            return result.all() if result.returns_rows else None

    @property
    def attempts(self):
        """What the attempts of jobs have noted, but for a line that is being written."""
        return [*map(json.loads, self._attempts.read_text().split("\n")[:-1])]

    def has_begun(self, number):
        return f'"number": {number},' in self._attempts.read_text()

    def start(self, name, **config):
        app = f"{self._module}:app"
        if name in WORKERS:
            command = ["tenuto", f"--app={self._module}:temporal", "worker"]
            if name == RECYCLED and not self._is_release:
                command += ["--processes=1", "--max-activities=700"]
        elif self.framework == "fastapi":
            command = ["uvicorn", app, f"--port={self.ports[name]}", "--no-access-log"]
        else:
            command = ["gunicorn", app, f"--bind=127.0.0.1:{self.ports[name]}", "--threads=4"]
            command += ["--no-control-socket", "--timeout=0", "--preload"]
        process = self.processes[name] = self._spawn(*command, **config)
        process.wait_for_port(self.ports[name]) if name in WEB else process.wait_for("is ready")

    @property
    def _module(self):
        return f"scripts.soak.on_{self.framework}"

    def _open_database(self):
        self.database, engine = None, {"pool_pre_ping": True, "pool_size": 30}
        if self._product == "sqlite":
            file, patience = self.directory / "app.db", {"timeout": 60}
            url, engine["connect_args"] = f"sqlite:///{file}", patience
            options = patience | {"transaction_mode": "IMMEDIATE"}
            django = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(file), "OPTIONS": options}
        else:
            self.database = self.enter_context(_SERVERS[self._product]())
            name = self.database.create_database()
            url = self.database.url(name).replace("postgresql:", "postgresql+psycopg:")
            django = self.database.django_settings(name)
        for level in map(_LEVELS.get, _LEVELS.keys() & self._traits):
            engine["isolation_level"], django["OPTIONS"] = level, {"isolation_level": level.lower()}
        self._config |= {"url": url, "engine": engine, "django": django}
        own = {"connect_args": engine.get("connect_args", {})}
        self._engine = create_engine(url, poolclass=NullPool, **own)
        if self._product == "sqlite":
            self.query("PRAGMA journal_mode = WAL")

    def env(self, **config):
        return {
            "SOAK_ATTEMPTS": str(self._attempts),
            "SOAK": json.dumps(self._config | config),
            "TEMPORAL_ADDRESS": self._proxy.address,
            **self._env,
        }

    def _spawn(self, *command, **config):
        return self.enter_context(Process(*command, env=self.env(**config)))
