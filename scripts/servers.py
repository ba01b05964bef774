"""Real Temporal and PostgreSQL servers on loopback, which can be stopped and started again."""

import os
import pwd
import shutil
import signal
import tempfile
import uuid
from pathlib import Path

import psycopg

from scripts.processes import Process, free_port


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


class PostgresServer(_Server):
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

    def create_database(self):
        name = f"db_{uuid.uuid4().hex}"
        self.query(f"CREATE DATABASE {name}")
        return name
