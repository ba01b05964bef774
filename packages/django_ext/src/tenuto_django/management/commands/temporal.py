from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

from django.core.management.base import BaseCommand

from tenuto._commands.console import Console
from tenuto._commands.parser import add_commands, run_command
from tenuto_django import temporal


class Command(BaseCommand):
    help = "Run and inspect the project's Temporal workflows."
    # Each command checks what it needs. Under --reload, a broken module must not end the watch.
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        shared = ArgumentParser(add_help=False)
        for option in ("--settings", "--pythonpath"):
            shared.add_argument(option, default=SUPPRESS, help=SUPPRESS)
        add_commands(parser, [shared])

    def handle(self, *args: Any, **options: Any) -> None:
        console = Console(self.stdout, self.stderr)
        if status := run_command(temporal._application, Namespace(**options), console):
            raise SystemExit(status)
