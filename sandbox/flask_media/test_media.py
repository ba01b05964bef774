import io
import threading

import pytest
from PIL import ExifTags, Image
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
    assert facts == {"stage": "public", "widths": list(WIDTHS)}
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
    assert http.post("/icons").location == "/icons"
    temporal_env.advance()
    with http.get(f"/files/{url.rpartition('/')[2]}-16.jpg") as file:
        assert Image.open(io.BytesIO(file.data)).size == (16, 8)


def upload(http, data):
    url = http.post("/pictures", data={"picture": (io.BytesIO(data), "a.png")}).location
    return url.rpartition("/")[2]


def turned_jpeg():
    """Stored lying down, with a note that it stands."""
    (notes := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.effect_noise((400, 200), 50).save(data := io.BytesIO(), "JPEG", exif=notes)
    return data.getvalue()


@pytest.mark.parametrize("data", [b"text", b"", turned_jpeg()[:5000]], ids=["text", "empty", "cut"])
def test_a_file_that_is_no_picture_is_refused_at_once(app, temporal_env, data):
    name = upload(app.test_client(), data)
    with pytest.raises(WorkflowFailureError, match="This file is no picture"):
        temporal_env.client.get_workflow_handle(f"picture-{name}").result()


def test_it_is_upright_and_white_where_it_was_clear_and_hidden_from_others(app, temporal_env):
    Image.new("RGBA", (400, 200)).save(clear := io.BytesIO(), "PNG")
    http, seen = app.test_client(), []
    for data in (turned_jpeg(), clear.getvalue()):
        url = f"/files/{upload(http, data)}-160.jpg"
        temporal_env.advance()
        assert app.test_client().get(url).status_code == 404
        with http.get(url) as file:
            seen.append(Image.open(io.BytesIO(file.data)))
    assert (seen[0].size, seen[1].getpixel((0, 0))) == ((160, 320), (255, 255, 255))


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


def test_a_grey_picture_of_16_bits_stays_grey_and_is_listed_for_approval(app, temporal_env):
    Image.new("I;16", (400, 200), 0x4000).save(data := io.BytesIO(), "PNG")
    http = app.test_client()
    url = http.post("/pictures", data={"picture": (io.BytesIO(data.getvalue()), "a.png")}).location
    temporal_env.advance()
    with http.get(f"/files/{url.rpartition('/')[2]}-160.jpg") as file:
        assert Image.open(io.BytesIO(file.data)).getpixel((0, 0)) == (64, 64, 64)
    assert f'href="{url}"' in http.get("/").text
