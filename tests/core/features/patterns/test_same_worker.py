from scripts.processes import wait_until
from scripts.proxy import DroppedError

APP = """
    import asyncio, os, time, tenuto
    from temporalio import activity, workflow
    temporal = tenuto.Temporal(modules="main", concurrency=2)

    @tenuto.activity(start_to_close_timeout=3600)
    def pid(hang: bool = False) -> int:
        if hang:
            print("hanging")
            activity.wait_for_cancelled_sync()
        return os.getpid()

    @workflow.defn
    class Job:
        @workflow.run
        async def run(self, hang: bool) -> list[int]:
            seen = []
            while True:
                try:
                    # A worker that is only busy must not be taken for lost.
                    async with tenuto.same_worker(lost_after=4 if hang else 60):
                        seen += await asyncio.gather(*(pid.execute() for _ in range(4)))
                        return [*seen, await pid.execute(hang)]
                except tenuto.WorkerLostError:
                    hang = False

        @workflow.query
        def ping(self) -> None: ...

    @workflow.defn
    class Brief:
        @workflow.run
        async def run(self) -> None:
            async with tenuto.same_worker(lost_after=8):
                pass

    @workflow.defn
    class Paid:
        @workflow.run
        async def run(self, is_saga_outside: bool) -> int:
            saga, pinned = tenuto.Saga(), tenuto.same_worker(lost_after=4)
            outer, inner = (saga, pinned) if is_saga_outside else (pinned, saga)
            saga.add_compensation(self.refund)
            try:
                async with outer, inner:
                    await pid.execute(True)
            except tenuto.WorkerLostError:
                await workflow.sleep(0.01)
            return self.refunded_by

        async def refund(self) -> None:
            self.refunded_by = await pid.execute()
"""
TENUTO = ("tenuto", "--app", "main:temporal")


def test_three_workers_one_killed(project, id):
    project.write({"main.py": APP})
    workers = {
        worker.pid: worker for worker in [project.start(*TENUTO, "worker") for _ in range(3)]
    }
    for worker in workers.values():
        worker.wait_for("is ready")

    def start(name, hang):
        return project.client.start_workflow(
            "Job", hang, id=f"{id}-{name}", task_queue=project.queue
        )

    results = [handle.result(timeout=60) for handle in [start(n, False) for n in range(20)]]
    assert all(len(set(pids)) == 1 for pids in results)
    assert len({pids[0] for pids in results}) > 1

    handle = start("lost", True)
    victim = wait_until(lambda: next((w for w in workers.values() if "hanging" in w.output), None))
    victim.kill()
    pids = handle.result(timeout=60)
    assert pids[:4] == [victim.pid] * 4
    assert len(set(pids[4:])) == 1
    assert pids[4] in workers.keys() - {victim.pid}

    for worker in workers.values():
        if worker is not victim:
            assert worker.stop() == 0
            assert "Traceback" not in worker.output
    said = project.run(*TENUTO, "replay", "--query", "WorkflowType = 'Job'")
    assert said.endswith("21 replayed, 0 failed\n")


def test_a_saga_is_undone_elsewhere_when_its_worker_dies(project, id):
    victim = project.write({"main.py": APP}).start(*TENUTO, "worker")
    handles = [
        project.client.start_workflow(
            "Paid", outside, id=f"{id}-{outside}", task_queue=project.queue
        )
        for outside in (True, False)
    ]
    wait_until(lambda: victim.output.count("hanging") == 2)
    victim.kill()
    heir = project.start(*TENUTO, "worker")
    assert [handle.result(timeout=60) for handle in handles] == [heir.pid] * 2


def test_a_block_ends_though_the_worker_never_hears_of_that(project, proxy, id):
    async def lose_the_release(call):
        reply = await call.forward()
        if call.name == "PollActivityTaskQueue" and b"same_worker.release" in reply:
            lost.append(call)
            raise DroppedError
        return reply

    lost, proxy.handle = [], lose_the_release
    project.write({"main.py": APP}).start(*TENUTO, "worker", TEMPORAL_ADDRESS=proxy.address)
    handle = project.client.start_workflow("Brief", id=id, task_queue=project.queue)
    handle.result(timeout=60)
    assert lost
    assert "1 replayed, 0 failed" in project.run(
        *TENUTO, "replay", "--query", f"WorkflowId = '{id}'"
    )
