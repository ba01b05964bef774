"""Import errors that name the extra to install."""

from importlib.util import find_spec


def require(module: str, *, extra: str) -> None:
    """Raise an ImportError that names Tenuto's extra, unless that module is installed."""
    if find_spec(module) is None:
        raise ImportError(
            f"This part of Tenuto needs {module}. Install it with the extra: tenuto[{extra}]",
            name=module,
        )
