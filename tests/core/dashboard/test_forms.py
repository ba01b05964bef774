import inspect
from dataclasses import dataclass
from urllib.parse import parse_qsl

from tenuto._dashboard.forms import TypedForm


def test_a_blank_field_keeps_a_default_that_the_form_did_not_show():
    @dataclass
    class Options:
        note: str = ""
        notify: bool = True
        limit: int | None = 5

    def handler(
        options: Options | None = None, only: list[str] | None = None, to: tuple[str, ...] = ("a",)
    ): ...

    def arguments(posted):
        form = TypedForm("signal", "handler", inspect.signature(handler), None)
        values = form.read(dict(parse_qsl(posted)))
        assert form.errors == {}
        return values

    assert arguments("arg.options.note=hi") == [Options("hi"), None, ("a",)]
    assert arguments("arg.options.notify=no&arg.to=b") == [Options(notify=False), None, ("b",)]


def test_a_text_that_was_shown_and_is_cleared_is_empty():
    def handler(note: str = "Thank you"): ...

    assert TypedForm("signal", "handler", inspect.signature(handler), None).read({}) == [""]
