"""Real Temporal and database servers on loopback, which can be stopped and started again."""

import os
import pwd
import shutil
import signal
import tempfile
import uuid
from pathlib import Path

import psycopg
import pymysql

from scripts.processes import Process, free_port
from tenuto._worker.local_server import FAST_SETTINGS, as_flags

FAST = as_flags(FAST_SETTINGS)
"""The options that `--dev` gives its server."""


class _Server:
    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="tenuto-"))
        self.process = None
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.directory)

    def prepare(self):
        pass

    def stop(self):
        if self.process:
            self.process.__exit__()
            self.process = None

    def restart(self):
        self.stop()
        self.start()


class TemporalServer(_Server):
    def __init__(self, *options, lasting=False, ui=False, port=None):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._options = [*options, *([] if ui else ["--headless"])]
        self._lasting = lasting

    def start(self):
        state = [f"--db-filename={self.directory / 'state.db'}"] if self._lasting else []
        self.process = Process(
            "temporal",
            "server",
            "start-dev",
            "--ip=127.0.0.1",
            f"--port={self.port}",
            *state,
            *self._options,
        )
        self.process.wait_for("Metrics:")


class _DatabaseServer(_Server):
    def create_database(self):
        name = f"db_{uuid.uuid4().hex}"
        self.query(f"CREATE DATABASE {name}")
        return name


class PostgresServer(_DatabaseServer):
    def __init__(self):
        self.port = free_port()
        # It refuses to run as root.
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._as_user = (
            {"user": self._user.pw_uid, "group": self._user.pw_gid} if self._user else {}
        )

    def prepare(self):
        if self._user:
            os.chown(self.directory, self._user.pw_uid, self._user.pw_gid)
        options = [
            "--username=tenuto",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]
        with Process("initdb", *options, "data", cwd=self.directory, **self._as_user) as initdb:
            if initdb.wait():
                raise RuntimeError(initdb.output)

    def start(self):
        options = ["-h", "127.0.0.1", "-p", self.port, "-k", "", "-N", "300", "-c", "fsync=off"]
        self.process = Process(
            "postgres", "-D", "data", *options, cwd=self.directory, **self._as_user
        )
        self.process.wait_for("ready to accept connections")

    def stop(self):
        if self.process:
            self.process.send(signal.SIGINT)  # Its fast shutdown, which frees shared memory.
            self.process.wait()
        super().stop()

    def url(self, database, scheme="postgresql"):
        return f"{scheme}://tenuto@127.0.0.1:{self.port}/{database}"

    def query(self, statement, parameters=None, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def django_settings(self, database):
        own = {"HOST": "127.0.0.1", "PORT": self.port, "USER": "tenuto", "NAME": database}
        return {"ENGINE": "django.db.backends.postgresql", **own}


class MySQLServer(_DatabaseServer):
    program = "mysqld"
    options = ("--mysqlx=OFF", "--skip-log-bin")

    def __init__(self):
        self.port = free_port()

    def command(self):
        # utf8mb4 is the usual default, which some builds lack. A commit survives a kill.
        return [
            self.program,
            "--no-defaults",
            f"--datadir={self.directory / 'data'}",
            f"--user={pwd.getpwuid(os.geteuid()).pw_name}",
            "--character-set-server=utf8mb4",
            "--collation-server=utf8mb4_general_ci",
            "--innodb-flush-log-at-trx-commit=2",
            "--innodb-flush-method=nosync",
        ]

    def prepare(self):
        with Process(*self.command(), "--initialize-insecure") as process:
            if process.wait():
                raise RuntimeError(process.output)

    def start(self):
        self.process = Process(
            *self.command(),
            *self.options,
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.directory / 'socket'}",
            f"--pid-file={self.directory / 'pid'}",
            "--max-connections=400",
            "--performance-schema=OFF",
        )
        self.process.wait_for("ready for connections")

    def url(self, database, scheme="mysql+pymysql"):
        return f"{scheme}://root@127.0.0.1:{self.port}/{database}"

    def query(self, statement, parameters=None, database=None):
        own = {"host": "127.0.0.1", "port": self.port, "user": "root", "database": database}
        with pymysql.connect(**own, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute(statement, parameters)
            return list(cursor.fetchall()) if cursor.description else None

    def django_settings(self, database):
        own = {"HOST": "127.0.0.1", "PORT": self.port, "USER": "root", "NAME": database}
        return {"ENGINE": "django.db.backends.mysql", **own}


class MariaDBServer(MySQLServer):
    program = "mariadbd"
    options = ("--skip-grant-tables",)  # So that it needs none of its tools to make them.

    def prepare(self):
        (self.directory / "data").mkdir()
        self.start()
        self.process.stop()  # Its first files are whole only after a clean shutdown.
        self.stop()
