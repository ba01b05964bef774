"""One of the project's `STORAGES` as the place for large payloads."""

from pathlib import Path

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, storages

from tenuto import ConfigurationError, ext


class StorageFiles:
    def __init__(self, alias: str) -> None:
        self._alias = alias

    @classmethod
    def named(cls, name: str) -> "StorageFiles | None":
        if name in settings.STORAGES:
            return cls(name)
        if Path(name).name == name and not Path(name).is_dir():
            raise ConfigurationError(
                f'TEMPORAL["PAYLOAD_STORAGE"] is {name!r}, and STORAGES has only '
                f"{', '.join(settings.STORAGES)}. For a directory, give its whole path."
            )
        return None

    def write(self, name: str, data: bytes) -> None:
        if type(storage := storages[self._alias]) is FileSystemStorage:
            # FileSystemStorage would make the file readable by every user.
            ext.Directory(Path(storage.location)).write(name, data)
        elif (given := storage.save(name, ContentFile(data))) != name:
            raise OSError(f"the storage {self._alias!r} has renamed the file to {given}")

    def read(self, name: str) -> bytes:
        with storages[self._alias].open(name) as file:
            return bytes(file.read())

    def delete(self, name: str) -> None:
        storages[self._alias].delete(name)
