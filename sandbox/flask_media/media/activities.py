import io
import tempfile
from pathlib import Path

from dependency_injector.wiring import Provide
from PIL import Image, ImageOps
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


@tenuto.activity(start_to_close_timeout=60)
def resize(
    picture: str, path: str, width: int, storage: Storage = Provide[Container.storage]
) -> None:
    storage.put(f"{picture}-{width}.jpg", _scaled(Path(path).read_bytes(), width))
    db.session.merge(Rendition(picture=picture, width=width))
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
        storage.put(f"{picture}-{width}.jpg", _scaled(original, width))


@tenuto.activity(start_to_close_timeout=60, max_attempts=3, process=True)
def make_icon(picture: str, storage: Storage = Provide[Container.storage]) -> None:
    storage.put(f"{picture}-16.jpg", _scaled(storage.get(picture), 16))
    tenuto.publish(f"Made an icon of the picture {picture[:8]}.")


def _scaled(original: bytes, width: int) -> bytes:
    try:
        with Image.open(io.BytesIO(original)) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I"):  # Converting 16 bits would clip them, not scale them.
                upright = upright.point(lambda value: value / 256)
            upright = upright.convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise tenuto.Refusal("This file is no picture, or it is damaged or too large.") from None
    height = min(max(upright.height * width // upright.width, 1), 10 * width)
    flat = Image.new("RGB", (width, height), "white")  # A JPEG has no transparency.
    scaled = ImageOps.fit(upright, flat.size)
    flat.paste(scaled, mask=scaled)
    flat.save(data := io.BytesIO(), "JPEG")
    return data.getvalue()
