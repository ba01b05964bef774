"""JSON to the annotated type."""

import json

from pydantic import TypeAdapter, ValidationError


def read_json(data: bytes, adapter: TypeAdapter[object]) -> object:
    try:
        # A field that has only a validation alias is written by its name.
        return adapter.validate_json(data, by_alias=True, by_name=True)
    except ValidationError as error:
        if not any(problem["type"] == "bytes_type" for problem in error.errors()):
            raise
    return _with_bytes(json.loads(data), adapter)


def _with_bytes(tree: object, adapter: TypeAdapter[object]) -> object:
    """Validate a tree in which some lists of numbers stand for bytes. Pydantic says which."""
    try:
        return adapter.validate_python(tree, strict=False, by_alias=True, by_name=True)
    except ValidationError as error:
        lists = {id(p["input"]) for p in error.errors() if p["type"] == "bytes_type"}

    def convert(node: object) -> object:
        if isinstance(node, dict):
            return {key: convert(item) for key, item in node.items()}
        if not isinstance(node, list):
            return node
        if id(node) in lists and all(item in range(256) for item in node):
            return bytes(node)
        return [convert(item) for item in node]

    return adapter.validate_python(convert(tree), strict=False, by_alias=True, by_name=True)


def describe(error: Exception) -> str:
    """One line on why a value doesn't fit, without the value."""
    if not isinstance(error, ValidationError):
        return str(error.__cause__ or error)
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        for problem in error.errors()[:3]
    )
