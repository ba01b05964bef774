from argparse import ArgumentParser

from tenuto._commands.parser import add_worker_arguments
from tenuto_django.management.commands import temporal


class Command(temporal.Command):
    help = "Run workflows and activities. The same as `temporal worker`."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_worker_arguments(parser)
