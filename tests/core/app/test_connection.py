import asyncio
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import trustme
from temporalio import workflow
from temporalio.service import TLSConfig

import tenuto
from scripts.processes import Process, free_port, wait_until
from scripts.servers import TemporalServer
from tests.helpers import command


@workflow.defn
class Echo:
    @workflow.run
    async def run(self, text: str) -> str:
        return text


def connections(port):
    return {
        each.laddr
        for each in psutil.Process().net_connections()
        if each.raddr and each.raddr.port == port
    }


def test_threads_and_loops_racing_to_connect_share_one_connection(make_temporal, server):
    before, app = connections(server.port), make_temporal()
    assert connections(server.port) <= before, "nothing connects until it is used"

    def call(number):
        query = "WorkflowId = 'none'"
        if number % 2:
            return app.client.count_workflows(query).count
        return asyncio.run(app.aclient.count_workflows(query)).count

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(call, range(200))) == {0}
    assert len(connections(server.port) - before) == 1


def test_calls_fail_while_temporal_is_down_and_work_once_it_is_back(make_temporal, id):
    late = TemporalServer()
    app = make_temporal(address=late.address, rpc_timeout=1)
    with pytest.raises(tenuto.UnavailableError, match=f"{late.address} is unavailable") as caught:
        app.client.start_workflow(Echo.run, "a", id=id)
    assert caught.value.workflow_id == id
    with late:
        handle = app.client.start_workflow(Echo.run, "a", id=id, rpc_timeout=20)
        late.stop()
        with pytest.raises(tenuto.UnavailableError):
            handle.describe()
        with pytest.raises(tenuto.UnavailableError):
            handle.result(timeout=0.5)
        late.start()
        assert app.client.start_workflow(Echo.run, "a", id=id, rpc_timeout=20).run_id


@pytest.mark.timeout(20)
def test_a_server_that_never_answers_meets_the_deadline(make_temporal, id):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        app = make_temporal(address=f"127.0.0.1:{silent.getsockname()[1]}", rpc_timeout=0.3)
        handle = app.client.get_workflow_handle(id)
        for call in (
            handle.describe,
            lambda: handle.result(timeout=None),
            lambda: list(app.client.list_workflows()),
        ):
            with pytest.raises(tenuto.UnavailableError, match="no answer in 0.3 s"):
                call()


SCRIPT = """
    import os, sys, tenuto
    temporal = tenuto.Temporal()
    def call():
        return temporal.client.count_workflows("WorkflowId = 'none'").count
"""


def test_the_interpreter_exits_cleanly_after_a_call(project):
    project.write({"once.py": SCRIPT + "\n    print(call())"})
    assert [project.run("python", "-W", "error", "-X", "dev", "once.py") for _ in range(3)] == [
        "0\n"
    ] * 3


def test_both_sides_of_a_fork_work(project):
    fork = """
    handle = temporal.client.get_workflow_handle("none")
    call()
    for generation in range(2):
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0
            break
    try:
        handle.describe()
    except tenuto.WorkflowNotFoundError:
        print(call(), temporal.client.sdk.identity.startswith(f"{os.getpid()}@"))
    """
    project.write({"fork.py": SCRIPT + fork})
    assert project.run("python", "-W", "ignore", "fork.py") == "0 True\n" * 3


def test_the_threads_of_a_fork_make_their_first_calls_at_once(project):
    fork = """
    import sys, threading
    from concurrent.futures import ThreadPoolExecutor

    def call_together(barrier):
        barrier.wait()
        return call()

    call()
    sys.setswitchinterval(1e-6)
    for _ in range(15):
        if not os.fork():
            with ThreadPoolExecutor(8) as pool:
                print(sum(pool.map(call_together, [threading.Barrier(8)] * 8)), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    project.write({"fork.py": SCRIPT + fork})
    assert project.run("python", "-W", "ignore", "fork.py") == "0\n" * 15


@pytest.mark.once
def test_no_child_of_many_forks_crashes_or_hangs(project):
    fork = """
    def describe():
        try:
            temporal.client.get_workflow_handle("none").describe()
        except tenuto.WorkflowNotFoundError:
            return 0

    for _ in range(200):
        describe()
        if not os.fork():
            os._exit(describe())
        assert os.wait()[1] == 0
    """
    project.write({"fork.py": SCRIPT + fork}).run("python", "-W", "ignore", "fork.py")


def test_a_process_outwaits_the_thread_that_hands_over_its_last_reply(project):
    """On a busy machine it can still be in Python when Python ends, which crashes SDK 1.34."""
    late = """
    import time
    from asyncio.selector_events import BaseSelectorEventLoop as Loop

    class SlowToEnd:
        def __del__(self, sleep=time.sleep):
            sleep(1)

    call()
    wake, lingering = Loop._write_to_self, SlowToEnd()
    slow = {"__name__": "asyncio.slow", "wake": wake, "sleep": time.sleep}
    Loop._write_to_self = eval("lambda loop: (wake(loop), sleep(0.3))", slow)
    print(call())
    """
    assert project.write({"late.py": SCRIPT + late}).run("python", "late.py") == "0\n"


def test_the_sdks_threads_end_before_a_fork(project):
    fork = """
    import psutil, time
    call()
    assert psutil.Process().num_threads() > 1
    if os.fork():
        while psutil.Process().num_threads() > 1:
            time.sleep(0.01)
        print(call())
    """
    assert project.write({"fork.py": SCRIPT + fork}).run("python", "fork.py") == "0\n"


class Proxy:
    def __init__(self, directory, upstream, stack):
        self.directory, self._upstream, self._stack = directory, upstream, stack
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(directory / "ca.pem")
        for name, host in (("server", "localhost"), ("client", "client.example")):
            issued = self.authority.issue_cert(host)
            issued.cert_chain_pems[0].write_to_path(directory / f"{name}.pem")
            issued.private_key_pem.write_to_path(directory / f"{name}.key")
        self.trust = TLSConfig(server_root_ca_cert=self.authority.cert_pem.bytes())

    def start(self):
        port = free_port()
        script = Path(__file__).with_name("tls_proxy.py")
        process = Process(sys.executable, script, port, self._upstream, self.directory)
        self._stack.enter_context(process).wait_for_port(port)
        return f"localhost:{port}"


@pytest.fixture
def proxy(tmp_path, server):
    with ExitStack() as stack:
        yield Proxy(tmp_path, server.address, stack)


def echo(app, id):
    with app.worker():
        return app.client.execute_workflow(Echo.run, "hi", id=id)


def test_tls(make_temporal, proxy, id):
    address = proxy.start()
    assert echo(make_temporal(address=address, tls=proxy.trust), id) == "hi"
    with pytest.raises(tenuto.UnavailableError, match="UnknownIssuer"):
        make_temporal(address=f"https://{address}").client.count_workflows()


def test_mutual_tls_from_the_environment(make_temporal, proxy, id, monkeypatch):
    proxy.authority.cert_pem.write_to_path(proxy.directory / "clients.pem")
    address = proxy.start()
    with pytest.raises(tenuto.UnavailableError):
        make_temporal(address=address, tls=proxy.trust, rpc_timeout=2).client.count_workflows()
    for name, file in {
        "SERVER_CA_CERT": "ca.pem",
        "CLIENT_CERT": "client.pem",
        "CLIENT_KEY": "client.key",
    }.items():
        monkeypatch.setenv(f"TEMPORAL_TLS_{name}_PATH", str(proxy.directory / file))
    assert echo(make_temporal(address=address), id) == "hi"


def test_a_wrong_api_key(make_temporal, proxy):
    (proxy.directory / "keys").write_text("right")
    app = make_temporal(address=proxy.start(), tls=proxy.trust, api_key="wrong")
    for call in (app.client.count_workflows, app.worker().__enter__):
        with pytest.raises(tenuto.ConfigurationError, match="refused the credentials"):
            call()


def test_client_and_worker_follow_a_rotated_api_key(make_temporal, proxy, id):
    keys = proxy.directory / "keys"
    keys.write_text("first\n")
    address = proxy.start()
    serving, calling = (
        make_temporal(address=address, tls=proxy.trust, api_key=keys.read_text, task_queue=id)
        for _ in range(2)
    )
    with serving.worker():
        assert calling.client.execute_workflow(Echo.run, "a", id=id) == "a"
        keys.with_suffix(".new").write_text("second\n")
        keys.with_suffix(".new").replace(keys)
        # More than the worker has polls waiting, which the old key opened.
        for number in range(12):
            assert (
                calling.client.execute_workflow(Echo.run, "b", id=f"{id}-{number}", timeout=40)
                == "b"
            )
        assert serving.health().ready


def test_a_worker_whose_key_is_refused_is_not_ready(make_temporal, proxy, id):
    (keys := proxy.directory / "keys").write_text("right")
    app = make_temporal(address=proxy.start(), tls=proxy.trust, api_key="right")
    with app.worker():
        app.client.execute_workflow(Echo.run, "", id=id)
        keys.write_text("another")
        wait_until(lambda: not app.health().ready)
        keys.write_text("right")
        wait_until(lambda: app.health().ready)


def test_a_key_for_one_namespace_is_enough(make_temporal, proxy, package, caplog, id):
    (proxy.directory / "narrow").touch()
    source = """
        from temporalio.common import SearchAttributeKey
        CUSTOMER, ABSENT = map(SearchAttributeKey.for_keyword, ["Customer", "Absent"])
    """
    modules = [__name__, package({"keys.py": source})]
    app = make_temporal(address=proxy.start(), tls=proxy.trust, modules=modules)
    said = command(app, "check", "--connect", status=1)
    assert ("'Absent'" in said, "'Customer'" in said) == (True, False)
    connection = app._application.connection
    with app.worker():
        first = app.client.run(connection.namespace_info())
        wait_until(lambda: app.client.run(connection.namespace_info()) is not first, "a probe")
        assert app.health().ready
