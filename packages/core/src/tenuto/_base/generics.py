"""The type variables and aliases of the typed calls."""

from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar, TypeVarTuple

W = TypeVar("W")
"""A workflow's class."""
R = TypeVar("R")
"""A workflow's result."""
T = TypeVar("T")
"""A handler's or an activity's result."""
A = TypeVar("A")
B = TypeVar("B")
"""The argument of a call that takes just one."""
P = ParamSpec("P")
"""An activity's parameters."""
Ts = TypeVarTuple("Ts")
Ss = TypeVarTuple("Ss")
"""The arguments of a start's signal."""

Run: TypeAlias = Callable[[W, *Ts], Awaitable[R]]
"""A workflow's run method, with the types of its class, arguments and result."""
Method: TypeAlias = Callable[[W, *Ts], Awaitable[T] | T]
Function: TypeAlias = Callable[..., Any]
"""A function of the app's, whose signature is read at run time."""
Hint: TypeAlias = Any
"""A type as an annotation gives it, for which `typing` has no name."""
Options: TypeAlias = dict[str, Any]
"""Keyword arguments on their way to the SDK."""

AnyMethod: TypeAlias = str | Callable[..., Awaitable[T] | T]

# Typing can't tie a list's items to positions, so a list is checked only for an only parameter.
UncheckedList: TypeAlias = list[Any]
NotUnary: TypeAlias = Callable[[], T] | Callable[Concatenate[Any, Any, ...], T]
NotUnaryMethod: TypeAlias = Callable[[W], T] | Callable[Concatenate[W, Any, Any, ...], T]
AnySignal: TypeAlias = str | Callable[Concatenate[W, ...], object] | None
