"""What the outbox knows of the connection that `in_tests` gives an app."""

from abc import abstractmethod

from google.protobuf.message import Message

from tenuto._app.connection import Connection


class Offline(Connection):
    @abstractmethod
    def take(self, request: Message) -> None:
        """Record a request in place of sending it."""
