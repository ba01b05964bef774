import io
import threading

import pytest
from PIL import Image
from temporalio import activity
from temporalio.client import WorkflowFailureError

from media import create_app
from media.activities import WIDTHS
from media.extensions import db, temporal
from media.workflows import AT_ONCE, Batch


def png():
    Image.new("RGB", (400, 200), "teal").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


@pytest.fixture
def app(tmp_path):
    made = create_app(DATA=tmp_path)
    yield made
    with made.app_context():
        db.engine.dispose()


@pytest.fixture
def temporal_app(app):
    return temporal


@pytest.mark.parametrize(("large_bytes", "queue"), [(10**6, "media@"), (10, "media-large@")])
def test_a_picture_gets_five_sizes_on_one_worker(app, temporal_env, large_bytes, queue):
    app.config["LARGE_BYTES"], http = large_bytes, app.test_client()
    url = http.post("/pictures", data={"picture": (io.BytesIO(png()), "a.png")}).location
    http.post(url)
    handle = temporal_env.client.get_workflow_handle(temporal_env.started[0].id)
    handle.result()
    facts = http.get(url, headers={"Accept": "application/json"}).json
    assert facts == {"progress": 100, "widths": list(WIDTHS), "public": True}
    with http.get(f"/files/{url.rpartition('/')[2]}-160.jpg") as file:
        assert Image.open(io.BytesIO(file.data)).size == (160, 80)
    scheduled = [
        event.activity_task_scheduled_event_attributes for event in handle.fetch_history().events
    ]
    [used] = {
        each.task_queue.name
        for each in scheduled
        if each.activity_type.name in ("download", "resize")
    }
    assert used.startswith(queue)


def test_one_job_makes_an_icon_of_every_picture(app, temporal_env):
    http = app.test_client()
    url = http.post("/pictures", data={"picture": (io.BytesIO(png()), "a.png")}).location
    temporal_env.advance()
    assert http.post("/icons").status_code == 202
    temporal_env.advance()
    with http.get(f"/files/{url.rpartition('/')[2]}-16.jpg") as file:
        assert Image.open(io.BytesIO(file.data)).size == (16, 8)


def test_a_file_that_is_no_picture_fails_at_once(app, temporal_env):
    app.test_client().post("/pictures", data={"picture": (io.BytesIO(b"text"), "a.png")})
    with pytest.raises(WorkflowFailureError, match="UnidentifiedImageError"):
        temporal_env.client.get_workflow_handle(temporal_env.started[0].id).result()


def test_cancelling_a_batch_stops_the_running_and_never_starts_the_queued(app, temporal_env):
    begun, written, all_running = [], [], threading.Barrier(AT_ONCE + 1)

    class SlowStorage:
        def get(self, name):
            begun.append(name)
            return png()

        def put(self, name, data):
            all_running.wait(20)
            activity.wait_for_cancelled_sync(20)
            written.append(name)

    with app.config["TEMPORAL_CONTAINER"].storage.override(SlowStorage()):
        handle = temporal_env.client.start_workflow(
            Batch.run, [str(n) for n in range(50)], id="batch"
        )
        all_running.wait(20)
        app.test_client().post("/batch", data={"cancel": ""})
        with pytest.raises(WorkflowFailureError):
            handle.result()
    assert (
        sorted(written)
        == [f"{name}-64.jpg" for name in sorted(begun)]
        == [f"{n}-64.jpg" for n in range(AT_ONCE)]
    )
