from argparse import ArgumentParser

from tenuto import ext
from tenuto_django.management.commands import temporal


class Command(temporal.Command):
    help = "Run workflows and activities. The same as `temporal worker`."

    def add_arguments(self, parser: ArgumentParser) -> None:
        ext.add_commands(parser, only_worker=True)
