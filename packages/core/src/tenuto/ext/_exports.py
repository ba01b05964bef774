"""The public names of `tenuto.ext`."""

from tenuto._app.framework import Framework
from tenuto._base.durations import as_timedelta
from tenuto._base.extras import require
from tenuto._base.generics import Run
from tenuto._base.problems import Problem
from tenuto._base.settings.model import SettingsArguments
from tenuto._dashboard.mounting import DashboardRequest
from tenuto._dashboard.serving import Page
from tenuto._dashboard.visits import Note, Visit
from tenuto._database.dialects import Execute
from tenuto._database.hazards import OutboxCall, WriteGuard
from tenuto._database.open_writes import Writes
from tenuto._database.setting import sqlalchemy_databases
from tenuto._database.stores import Databases, Store, Transaction
from tenuto._http.events import EventStream
from tenuto._http.replies import Reply
from tenuto._http.starting import ReplyOptions
from tenuto._injection.providers import Need, Provider
from tenuto._inspection.inspector import Inspector
from tenuto._inspection.journal import Action
from tenuto._inspection.outbox import OutboxOverview, OutboxRequest
from tenuto._inspection.overview import Overview
from tenuto._inspection.queues import Queue
from tenuto._inspection.reports import Report, Step, Summary
from tenuto._inspection.workers import Poller
from tenuto._payloads.context.requests import RequestValues
from tenuto._payloads.context.values import request_context
from tenuto._payloads.storage import Directory, Files
from tenuto._payloads.writing import plain_form
from tenuto.ext._commands import add_commands, run_command
from tenuto.ext._dashboard import Dashboard
from tenuto.ext._extension import Chooser, Extension, reload_settings, worker_in_app
from tenuto.ext._http import CodecEndpoint, Replies

__all__ = [
    "Action",
    "Chooser",
    "CodecEndpoint",
    "Dashboard",
    "DashboardRequest",
    "Databases",
    "Directory",
    "EventStream",
    "Execute",
    "Extension",
    "Files",
    "Framework",
    "Inspector",
    "Need",
    "Note",
    "OutboxCall",
    "OutboxOverview",
    "OutboxRequest",
    "Overview",
    "Page",
    "Poller",
    "Problem",
    "Provider",
    "Queue",
    "Replies",
    "Reply",
    "ReplyOptions",
    "Report",
    "RequestValues",
    "Run",
    "SettingsArguments",
    "Step",
    "Store",
    "Summary",
    "Transaction",
    "Visit",
    "WriteGuard",
    "Writes",
    "add_commands",
    "as_timedelta",
    "plain_form",
    "reload_settings",
    "request_context",
    "require",
    "run_command",
    "sqlalchemy_databases",
    "worker_in_app",
]
