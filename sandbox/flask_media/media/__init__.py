"""A picture service for trying Tenuto on one machine. Anyone may approve a picture."""

import os
from pathlib import Path
from typing import Any

from flask import Flask

from media.extensions import db, temporal
from media.storage import Container
from media.views import pages
from tenuto_flask.http import dashboard_blueprint


def create_app(**config: Any) -> Flask:
    app = Flask(__name__, static_folder=Path(__file__).parents[2] / "static")
    data = Path(config.get("DATA") or os.environ.get("SANDBOX_DATA") or app.instance_path)
    data.mkdir(exist_ok=True)
    app.config.update(
        SQLALCHEMY_DATABASE_URI=f"sqlite:///{data / 'media.sqlite3'}",
        SECRET_KEY="only-for-the-sandbox",
        MAX_CONTENT_LENGTH=50_000_000,
        LARGE_BYTES=1_000_000,
        TEMPORAL_MODULES="media",
        TEMPORAL_TASK_QUEUE="media",
        TEMPORAL_QUEUES={"media-large": {"concurrency": 2}},
        TEMPORAL_CONTAINER=Container(root=data / "pictures"),
    )
    app.config.update(config)
    db.init_app(app)
    temporal.init_app(app)
    app.register_blueprint(pages)
    # A real app checks here that the user is on its staff.
    dashboard = dashboard_blueprint(authorize=lambda: True, may_act=lambda: True)
    app.register_blueprint(dashboard, url_prefix="/ops")
    with app.app_context():
        db.create_all()
    return app
