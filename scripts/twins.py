"""The blocking twin of a module of async classes."""

import ast
import re

_ASYNC_NAME = re.compile(r"\bAsync(?=Client|Outbox|Writer|Iterator|\w+Handle)")
_EXTRAS = {"Client": "ClientExtras"}
_BY_HAND = {("Client", "enqueue")}


def translated(source):
    """The same code without `async` and `await`, for classes that only call their base."""
    source = re.sub(r"\b(async|await) ", "", source)
    return re.sub(r"\bAsync(?=Outbox|Writer|JobHandle)", "", source)


def delegating(source, module):
    """Classes that each hold their async original, and wait for its coroutines."""
    tree, lines = ast.parse(source), source.splitlines()
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    imports = [
        ast.unparse(node) for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    imports += [
        "from collections.abc import Iterator",
        f"from {module} import {', '.join(each.name for each in classes)}",
        "from tenuto._api.client_extras import ClientExtras",
        "from tenuto._client.bridge import block, block_with_context, iterate",
    ]
    imports += [
        _blocking(line).replace("async_", "")
        for line in imports
        if ".async_" in line and module not in line and "bridge" not in line
    ]
    return "\n".join([ast.unparse(tree.body[0]), *imports, *(_twin(c, lines) for c in classes)])


def _blocking(text):
    return _ASYNC_NAME.sub("", text).replace("Temporal.aclient", "Temporal.client")


def _twin(cls, lines):
    name = _blocking(cls.name)
    bases = [*map(ast.unparse, cls.bases), *filter(None, [_EXTRAS.get(name)])]
    parameters = "".join(bases).partition("Generic")[2]
    methods = [n for n in cls.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    declared = [node for node in cls.body if isinstance(node, ast.Expr | ast.AnnAssign)]
    attributes = [node.target.id for node in declared if isinstance(node, ast.AnnAssign)]
    parts = [
        f"class {name}({', '.join(bases)}):",
        *(_blocking(_text(lines, node.lineno, node.end_lineno)) for node in declared),
        f"    def __init__(self, original: {cls.name}{parameters}) -> None:",
        "        self._async = original",
        *(f"        self.{each} = original.{each}" for each in attributes),
    ]
    for method in methods:
        comments = _comments_above(method, lines)
        if "    # twin: the same" in comments:
            parts.append("\n" + _text(lines, method.lineno, method.end_lineno))
        elif not (method.name.startswith("_") or (name, method.name) in _BY_HAND):
            overloads = [line for line in comments if "# overloads:" in line]
            parts += ["", *overloads, _method(method, lines, "    # twin: starts work" in comments)]
    return "\n".join(parts) + "\n"


def _method(method, lines, starts_work):
    first = min(node.lineno for node in (method, *method.decorator_list))
    head = _blocking(_text(lines, first, method.body[0].end_lineno)).replace("async def", "def")
    returns, original = _blocking(ast.unparse(method.returns)), f"self._async.{method.name}"
    arguments = ", ".join(_forwarded(method.args))
    if method.decorator_list:  # A property.
        value = original
    elif returns.startswith("Iterator"):
        value = f"iterate({original}({arguments}))"
    elif isinstance(method, ast.FunctionDef):
        value = f"{original}({arguments})"
    elif starts_work:
        value = f"block_with_context(self._async._app, {original}, {arguments})"
    else:
        value = f"block({original}, {arguments})"
    if handle := re.match(r"'?(\w+Handle|Client)\b", returns):
        value = f"{handle[1]}({value})"
    return f"{head}\n        {'' if returns == 'None' else 'return '}{value}"


def _forwarded(parameters):
    yield from (each.arg for each in [*parameters.posonlyargs, *parameters.args][1:])
    yield from (f"*{each.arg}" for each in filter(None, [parameters.vararg]))
    yield from (f"{each.arg}={each.arg}" for each in parameters.kwonlyargs)
    yield from (f"**{each.arg}" for each in filter(None, [parameters.kwarg]))


def _comments_above(method, lines):
    comments = []
    while lines[method.lineno - 2 - len(comments)].lstrip().startswith("#"):
        comments.append(lines[method.lineno - 2 - len(comments)])
    return comments


def _text(lines, first, last):
    return "\n".join(lines[first - 1 : last])
