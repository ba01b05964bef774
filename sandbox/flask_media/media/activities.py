import io
import tempfile
from pathlib import Path
from typing import IO

from dependency_injector.wiring import Provide
from PIL import Image, UnidentifiedImageError
from temporalio import activity, workflow
from temporalio.exceptions import CancelledError

import tenuto
from media.extensions import db
from media.models import Rendition
from media.storage import Container, Storage

WIDTHS = (64, 160, 320, 640, 1280)


@tenuto.activity(start_to_close_timeout=60)
def download(picture: str, storage: Storage = Provide[Container.storage]) -> str:
    """Returns a path on this worker's own disk."""
    with tempfile.NamedTemporaryFile(prefix="media-", delete=False) as copy:
        copy.write(storage.get(picture))
    return copy.name


@tenuto.activity(
    start_to_close_timeout=60, non_retryable=(UnidentifiedImageError, Image.DecompressionBombError)
)
def resize(
    picture: str, path: str, width: int, storage: Storage = Provide[Container.storage]
) -> None:
    storage.put(f"{picture}-{width}.jpg", _scaled(path, width))
    db.session.add(Rendition(picture=picture, width=width))
    db.session.commit()


@tenuto.activity(start_to_close_timeout=10)
def discard(path: str) -> None:
    Path(path).unlink(missing_ok=True)


@tenuto.activity(start_to_close_timeout=10)
def make_public(picture: str) -> None:
    db.session.execute(db.update(Rendition).filter_by(picture=picture).values(is_public=True))
    db.session.commit()


@tenuto.activity(
    start_to_close_timeout=600,
    auto_heartbeat=True,
    heartbeat_timeout=2,
    cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
)
def redo(picture: str, storage: Storage = Provide[Container.storage]) -> None:
    original = storage.get(picture)
    for width in WIDTHS:
        if activity.is_cancelled():
            raise CancelledError
        storage.put(f"{picture}-{width}.jpg", _scaled(io.BytesIO(original), width))


@tenuto.activity(start_to_close_timeout=60, max_attempts=3, process=True)
def make_icon(picture: str, storage: Storage = Provide[Container.storage]) -> None:
    storage.put(f"{picture}-16.jpg", _scaled(io.BytesIO(storage.get(picture)), 16))


def _scaled(source: str | IO[bytes], width: int) -> bytes:
    with Image.open(source) as image:
        scaled = image.convert("RGB").resize((width, max(image.height * width // image.width, 1)))
    scaled.save(data := io.BytesIO(), "JPEG")
    return data.getvalue()
