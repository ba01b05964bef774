"""The endpoint through which Temporal's UI and CLI read encrypted payloads."""

from urllib.parse import urlsplit

from google.protobuf import json_format
from temporalio.api.common.v1 import Payloads
from temporalio.common import RawValue

from tenuto._app.application import Application
from tenuto._base.errors import ConfigurationError
from tenuto._http.replies import Reply
from tenuto._payloads.storage import stored_payloads_explained

ACTIONS = ("encode", "decode")
_UI_HEADERS = ("Authorization", "Authorization-Extras", "Content-Type", "X-Namespace")
MAX_BODY_BYTES = 8 * 1024 * 1024


def require_check(authorize: object) -> None:
    if not callable(authorize):
        raise ConfigurationError(
            "The codec endpoint decrypts for whoever reaches it, so it needs `authorize`: "
            "a function that returns True for those who may."
        )


def preflight(app: Application) -> Reply:
    """Answer a CORS preflight, which has no credentials, with only the CORS headers."""
    allowed = {
        "Access-Control-Allow-Methods": "POST",
        "Access-Control-Allow-Headers": ", ".join(_UI_HEADERS),
    }
    return Reply(204, headers=_for_the_ui(app) | allowed)


def refusal(app: Application, verdict: object, content_type: str | None) -> Reply | None:
    """The reply that refuses a request, or None. Call this before reading the body."""
    # Require True itself, since a coroutine that nobody awaited is truthy too.
    if verdict is not True:
        return Reply.problem(403, "Not authorised.", _for_the_ui(app))
    # No other site can make a browser send this type without a preflight.
    if not (content_type or "").startswith("application/json"):
        return Reply.problem(415, "Send application/json.", _for_the_ui(app))
    return None


async def convert(app: Application, action: str, body: bytes) -> Reply:
    """Encode or decode the payloads in `body`, which may be cut off one byte past the limit."""
    headers = _for_the_ui(app)
    if len(body) > MAX_BODY_BYTES:
        return Reply.problem(413, f"The body is over {MAX_BODY_BYTES:,} bytes.", headers)
    try:
        payloads = json_format.Parse(body, Payloads())
        converter, raw = app.connection.client.data_converter, list(payloads.payloads)
        if action == "encode":
            payloads = await converter.encode_wrapper([*map(RawValue, raw)])
        else:
            with stored_payloads_explained():
                values = await converter.decode(raw, [RawValue] * len(raw))
            payloads = Payloads(payloads=[each.payload for each in values])
    except (json_format.ParseError, UnicodeDecodeError):
        return Reply.problem(400, "The body is not a list of payloads.", headers)
    except ConfigurationError as error:
        return Reply.problem(422, str(error), headers)
    return Reply.json(200, json_format.MessageToDict(payloads), headers)


def _for_the_ui(app: Application) -> dict[str, str]:
    headers = {"Cache-Control": "no-store"}
    if ui_url := app.endpoint.ui_url:
        ui = urlsplit(ui_url)
        headers["Access-Control-Allow-Origin"] = f"{ui.scheme}://{ui.netloc}"
        headers["Access-Control-Allow-Credentials"] = "true"
    return headers
