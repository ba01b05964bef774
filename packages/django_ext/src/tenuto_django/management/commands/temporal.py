from argparse import SUPPRESS, ArgumentParser, Namespace

from django.core.management.base import BaseCommand

from tenuto import ext
from tenuto_django import temporal


class Command(BaseCommand):
    help = "Run and inspect the project's Temporal workflows."
    # Each command checks what it needs. Under --reload, a broken module must not end the watch.
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        shared = ArgumentParser(add_help=False)
        for option in ("--settings", "--pythonpath"):
            shared.add_argument(option, default=SUPPRESS, help=SUPPRESS)
        ext.add_commands(parser, [shared])

    def handle(self, *args: object, **options: object) -> None:
        arguments = Namespace(**options)
        if status := ext.run_command(temporal, arguments, stdout=self.stdout, stderr=self.stderr):
            raise SystemExit(status)
