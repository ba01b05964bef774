"""Tenuto for FastAPI."""

from tenuto import ext

ext.require("fastapi", extra="fastapi")

from tenuto_fastapi._clients import SyncTemporalClient, TemporalClient, get_client, get_sync_client
from tenuto_fastapi._temporal import Temporal

__all__ = ["SyncTemporalClient", "Temporal", "TemporalClient", "get_client", "get_sync_client"]
