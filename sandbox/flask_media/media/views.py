import uuid
from typing import Any

from flask import (
    Blueprint,
    current_app,
    redirect,
    render_template,
    request,
    send_from_directory,
    url_for,
)

from media.activities import make_icon
from media.extensions import db, temporal
from media.models import Rendition
from media.storage import Storage
from media.workflows import Batch, Process

pages = Blueprint("pages", __name__)


def storage() -> Storage:
    return current_app.config["TEMPORAL_CONTAINER"].storage()


@pages.get("/")
def home() -> str:
    return render_template("home.html")


@pages.post("/pictures")
def upload() -> Any:
    name, data = uuid.uuid4().hex, request.files["picture"].read()
    storage().put(name, data)
    is_large = len(data) > current_app.config["LARGE_BYTES"]
    temporal.client.start_workflow(Process.run, name, is_large, id=f"picture-{name}")
    return redirect(url_for(".picture", name=name), 303)


@pages.route("/pictures/<name>", methods=["GET", "POST"])
def picture(name: str) -> Any:
    process = temporal.client.proxy(Process, f"picture-{name}")
    if request.method == "POST":
        process.approve()
        return redirect(request.path, 303)
    progress = process.progress()
    renditions = db.session.scalars(
        db.select(Rendition).filter_by(picture=name).order_by("id")
    ).all()
    facts = {
        "progress": progress,
        "widths": [each.width for each in renditions],
        "public": any(each.is_public for each in renditions),
    }
    if request.accept_mimetypes.best == "application/json":
        return facts
    return render_template("picture.html", name=name, **facts)


@pages.get("/files/<name>-<int:width>.jpg")
def file(name: str, width: int) -> Any:
    return send_from_directory(storage().root, f"{name}-{width}.jpg")


@pages.post("/icons")
def icons() -> Any:
    pictures = db.session.scalars(db.select(Rendition.picture).distinct())
    return {"job": make_icon.enqueue_many(pictures, batch_size=100).id}, 202


@pages.route("/batch", methods=["GET", "POST"])
def batch() -> Any:
    handle = temporal.client.get_workflow_handle_for(Batch.run, "batch")
    if request.method == "GET":
        status = handle.describe().status
        return {"finished": handle.query(Batch.progress), "status": status and status.name.lower()}
    if "cancel" in request.form:
        handle.cancel()
    else:
        pictures = db.session.scalars(db.select(Rendition.picture).distinct()).all()
        temporal.client.start_workflow(Batch.run, list(pictures), id="batch")
    return redirect(request.path, 303)
