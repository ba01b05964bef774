import hashlib
from contextlib import suppress
from typing import Any

from flask import (
    Blueprint,
    abort,
    current_app,
    flash,
    redirect,
    render_template,
    request,
    send_from_directory,
    session,
    url_for,
)
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from werkzeug.exceptions import HTTPException

import tenuto
from media.activities import WIDTHS, make_icon
from media.extensions import db, temporal
from media.models import Rendition
from media.storage import Storage
from media.workflows import Batch, Process
from tenuto_flask.http import events_response

pages = Blueprint("pages", __name__)
pages.add_url_rule("/events/<workflow_id>", "events", events_response)
BATCHES = {"batch": "Resize all pictures again", "icons": "Make an icon of every picture"}


def storage() -> Storage:
    return current_app.config["TEMPORAL_CONTAINER"].storage()


def pictures(**where: Any) -> list[str]:
    return list(db.session.scalars(db.select(Rendition.picture).filter_by(**where).distinct()))


@pages.get("/")
def home() -> str:
    public, waiting = (pictures(is_public=each) for each in (True, False))
    return render_template("home.html", public=public, waiting=waiting, batches=BATCHES)


@pages.post("/pictures")
def upload() -> Any:
    data = request.files["picture"].read()
    name = hashlib.sha256(data).hexdigest()[:32]  # So a second upload finds the first.
    session["uploads"] = [*session.get("uploads", [])[-20:], name]
    if not (storage().root / name).exists():
        storage().put(name, data)
    with suppress(WorkflowAlreadyStartedError):
        temporal.client.start_workflow(
            Process.run,
            name,
            len(data) > current_app.config["LARGE_BYTES"],
            id=f"picture-{name}",
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        )
    return redirect(url_for(".picture", name=name), 303)


@pages.route("/pictures/<name>", methods=["GET", "POST"])
def picture(name: str) -> Any:
    handle = temporal.client.get_workflow_handle_for(Process.run, f"picture-{name}")
    if request.method == "POST":
        with suppress(tenuto.WorkflowNotFoundError):  # It has been approved already.
            handle.signal(Process.approve)
        return redirect(request.path, 303)
    made = db.session.scalars(db.select(Rendition).filter_by(picture=name).order_by("width")).all()
    stage = "resizing" if len(made) < len(WIDTHS) else "waiting for approval"
    if any(each.is_public for each in made):
        stage = "public"
    elif handle.describe().close_time:
        stage = "refused"
    facts = {"stage": stage, "widths": [each.width for each in made]}
    if request.accept_mimetypes.best == "application/json":
        return facts
    return render_template("picture.html", name=name, id=handle.id, is_shown=may_see(name), **facts)


@pages.get("/files/<name>-<int:width>.jpg")
def file(name: str, width: int) -> Any:
    if not may_see(name):
        abort(404)
    return send_from_directory(storage().root, f"{name}-{width}.jpg")


def may_see(name: str) -> bool:
    """Until it is approved, only its uploader may."""
    return name in session.get("uploads", ()) or bool(pictures(picture=name, is_public=True))


@pages.route("/<any(batch, icons):id>", methods=["GET", "POST"])
def batch(id: str) -> Any:
    handle = temporal.client.get_workflow_handle(id)
    if request.method == "GET":
        status = handle.describe().status.name.lower()
        return render_template("batch.html", id=id, title=BATCHES[id], stage=status)
    if "cancel" in request.form:
        handle.cancel()
    elif not (ready := pictures(width=WIDTHS[-1])):
        flash("Upload a picture first.")
        return redirect("/", 303)
    elif id == "icons":
        make_icon.with_options(id=id).enqueue_many(ready, batch_size=100)
    else:
        with suppress(WorkflowAlreadyStartedError):
            temporal.client.start_workflow(Batch.run, ready, id=id)
    return redirect(request.path, 303)


@pages.app_errorhandler(HTTPException)
@pages.app_errorhandler(tenuto.WorkflowNotFoundError)
@pages.app_errorhandler(tenuto.UnavailableError)
def sorry(error: Exception) -> Any:
    status = getattr(error, "code", 503 if isinstance(error, tenuto.UnavailableError) else 404)
    reasons = {404: "There is no such page.", 413: "A picture may take 50 MB at most."}
    why = reasons.get(status, "That can't be done just now. Please try again.")
    return render_template("sorry.html", why=why), status
