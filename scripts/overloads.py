"""The typed forms of a call that takes a workflow, a handler or an activity, with its arguments."""

import ast
import re
import textwrap
from typing import NamedTuple

BEGIN = re.compile(r"    # overloads(?:: (\w+), (\w+)| for many items: (.+))\n")
_GENERATED = re.compile(r"    # fmt: off\n.*?    # fmt: on\n", re.DOTALL)
_WIDTH = 100
# ruff then takes out those that are unused or repeated.
_IMPORTS = """from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Literal, Unpack, overload
from tenuto._base.generics import A, AnyMethod, AnySignal, Method, NotUnary, NotUnaryMethod
from tenuto._base.generics import R, Run, Ss, T, Ts, UncheckedList, W
"""


class Form(NamedTuple):
    target: str
    values: str = ""
    """The type of the positional arguments, if it takes any."""
    keywords: tuple[str, ...] = ()
    is_by_name: bool = False


def _forms(exact, unary, others):
    return [
        Form(exact, "*Ts"),
        Form(exact, keywords=("args: tuple[*Ts]",)),
        Form(unary, keywords=("args: list[A]",)),
        Form(others, keywords=("args: UncheckedList",)),
        Form("str", "object", ("args: Sequence[object] = ...",), is_by_name=True),
    ]


def _with_signals(forms):
    """The signal's arguments are checked where the workflow's are given by position."""
    by_position, *rest = forms
    unchecked = "start_signal_args: Sequence[object] = ..."
    signals = [
        ("start_signal: str | None = ...", unchecked),
        ("start_signal: Method[W, None]",),
        ("start_signal: Method[W, *Ss, None]", "start_signal_args: tuple[*Ss]"),
        ("start_signal: Method[W, A, None]", "start_signal_args: list[A]"),
        ("start_signal: NotUnaryMethod[W, object]", "start_signal_args: UncheckedList"),
    ]
    typed = [by_position._replace(keywords=keywords) for keywords in signals]
    for form in rest:
        signal = "AnyMethod[None] | None" if form.is_by_name else "AnySignal[W]"
        typed.append(
            form._replace(keywords=(*form.keywords, f"start_signal: {signal} = ...", unchecked))
        )
    return typed


def _with_id(forms):
    return [form._replace(keywords=("id: str", *form.keywords)) for form in forms]


def _of_activity(returns):
    """mypy can't infer T from a union with its awaitable, so `async def` has forms of its own."""
    return _forms(
        f"Callable[[*Ts], {returns}]", f"Callable[[A], {returns}]", f"NotUnary[{returns}]"
    )


_WORKFLOW = _forms("Run[W, *Ts, R]", "Run[W, A, R]", "NotUnaryMethod[W, Awaitable[R]]")
FORMS = {
    "start": _with_id(_with_signals(_WORKFLOW)),
    "workflow": _with_id(_WORKFLOW),
    "handler": _forms(
        "Method[W, *Ts, T]", "Method[W, A, T]", "NotUnaryMethod[W, Awaitable[T] | T]"
    ),
    "schedule": [
        Form("Run[W, *Ts, R]", "*Ts"),
        Form("Callable[[*Ts], object]", "*Ts"),
        Form("str", "object", is_by_name=True),
    ],
    "activity": _with_id([*_of_activity("Awaitable[T]")[:-1], *_of_activity("T")]),
}


def without_overloads(source):
    return _GENERATED.sub("", source)


def with_overloads(source):
    """Write them below each `# overloads: FORMS, OPTIONS`, from the method that follows."""
    source = without_overloads(source).replace("\nfrom ", f"\n{_IMPORTS}from ", 1)
    methods = [
        node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]

    def expand(marker):
        line = source.count("\n", 0, marker.end())
        method = min((each for each in methods if each.lineno > line), key=lambda m: m.lineno)
        if marker[3]:
            overloads = "".join(_for_many_items(method, marker[3]))
        else:
            overloads = "".join(_overload(method, form, marker[2]) for form in FORMS[marker[1]])
        return f"{marker[0]}    # fmt: off\n{overloads}    # fmt: on\n"

    return BEGIN.sub(expand, source)


def _overload(method, form, options):
    (_, *leading, target), returns = method.args.posonlyargs, ast.unparse(method.returns)
    kind = form.target
    if ast.unparse(target.annotation) == "AnyMethod[None]":
        kind = re.sub(r"\bT\b", "None", kind)
    if form.is_by_name:
        returns = re.sub(r"\b[WRT]\b", "Any", returns)
    own = [
        f"{ast.unparse(keyword)}{' = ...' if default else ''}"
        for keyword, default in zip(method.args.kwonlyargs, method.args.kw_defaults, strict=True)
    ]
    parameters = [
        "self",
        *map(ast.unparse, leading),
        f"{target.arg}: {kind}",
        "/",
        f"*values: {form.values}" if form.values else "*",
        *form.keywords,
        *own,
        f"**options: Unpack[{options}]",
    ]
    return _written(method, parameters, returns)


def _for_many_items(method, returns):
    """The items are checked for one list or two. Typing can't map more onto parameters."""
    is_an_activitys = not any(each.arg == "activity" for each in method.args.posonlyargs)
    result = "Result" if is_an_activitys else "T"

    def taking(items):
        takes = f'"Takes[{items}, {result}]"'
        return [f"self: {takes}"] if is_an_activitys else ["self", f"activity: {takes}"]

    any_activity = ["self"] if is_an_activitys else taking("...")
    lists = [
        (*taking("[A]"), "items: Iterable[A]", "/", "*"),
        (*taking("[A, B]"), "first: Iterable[A]", "second: Iterable[B]", "/", "*"),
        (*any_activity, *(f"{x}: Iterable[object]" for x in "abc"), "/", "*more: Iterable[object]"),
    ]
    outcomes = {
        "return_exceptions: Literal[False] = ...": result,
        "return_exceptions: bool": f"{result} | Exception",
    }
    for parameters in lists:
        for keyword, item in outcomes.items():
            options = "**options: Unpack[MapOptions]"
            yield _written(method, [*parameters, keyword, options], returns.format(item))


def _written(method, parameters, returns):
    # Lines break between parameters only.
    text = ", ".join(each.replace(" ", "\0") for each in parameters)
    lines = textwrap.fill(text, _WIDTH, initial_indent=" " * 8, subsequent_indent=" " * 8)
    define = "async def" if isinstance(method, ast.AsyncFunctionDef) else "def"
    return (
        f"    @overload\n    {define} {method.name}(\n{lines}\n    ) -> {returns}: ...\n".replace(
            "\0", " "
        )
    )
