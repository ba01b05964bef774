"""Tenuto's worker without its check of a workflow's helpers."""

from contextlib import nullcontext

from django.core.management import execute_from_command_line

from tenuto._workflow.helper_guard import helpers

helpers.watching = nullcontext
execute_from_command_line(["django", "runworker"])
