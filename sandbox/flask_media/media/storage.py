from pathlib import Path

from dependency_injector import containers, providers


class Storage:
    """Stands in for an object store, which every worker can reach."""

    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir(exist_ok=True)

    def put(self, name: str, data: bytes) -> None:
        (self.root / name).write_bytes(data)

    def get(self, name: str) -> bytes:
        return (self.root / name).read_bytes()


class Container(containers.DeclarativeContainer):
    root = providers.Dependency(Path)
    storage = providers.ThreadSafeSingleton(Storage, root)
