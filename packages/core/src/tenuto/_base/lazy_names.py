"""A package's names, each loaded on first use, so that a process pays only for what it uses."""

from collections.abc import Callable, Mapping


def lazy_names(
    package: dict[str, object], homes: Mapping[str, str]
) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """Return the `__all__`, `__getattr__` and `__dir__` for a package with those globals."""

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        from temporalio import workflow  # Not at the top, or the pytest plugin would load it.

        # Unlike `import_module`, this finds the worker's own module from inside a sandbox.
        with workflow.unsafe.imports_passed_through():
            package[name] = getattr(__import__(homes[name], fromlist=[name]), name)
        return package[name]

    return list(homes), load, lambda: list(homes)
