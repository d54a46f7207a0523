"""JSON-RPC 2.0 messages, with no sockets."""

import json
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from recorder.errors import RecorderError, UsageError, rebuild
from recorder.system.channel import to_json
from recorder.version import __version__

MAX_REQUEST_BYTES = 64 * 1024


class _ParseError(UsageError):
    code = -32700


class _InvalidRequest(UsageError):
    code = -32600


class UnknownMethod(UsageError):
    """The request names a verb that does not exist."""

    code = -32601


class Request(NamedTuple):
    """A JSON-RPC request whose envelope has been checked."""

    id: object
    wants_reply: bool
    method: str
    params: dict[str, object]
    deadline: object
    verbose: bool
    asks_version: bool


def events_address(control: str) -> str:
    """Returns the TCP address of the events, which are on the port after the requests'."""
    host, _, port = control.rpartition(":")
    return f"{host}:{int(port) + 1}"


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _valid_id(value: object) -> bool:
    finite = type(value) is float and math.isfinite(value)
    return finite or value is None or type(value) in (str, int)


def parse_request(frames: list[bytes]) -> Request | bytes:
    """Returns the request, or else the error reply that it gets."""
    if len(frames) != 1:
        return error_reply(None, _InvalidRequest("a request is one frame"))
    try:
        message = json.loads(frames[0].decode("utf-8-sig"), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        return error_reply(None, _ParseError(f"the request is not JSON: {error}"))
    if not isinstance(message, dict) or not _valid_id(request_id := message.get("id")):
        return error_reply(None, _InvalidRequest("a request is one object, with a plain id"))
    method, params = message.get("method"), message.get("params")
    if message.get("jsonrpc") != "2.0" or not isinstance(method, str):
        return error_reply(
            request_id, _InvalidRequest('a request has "jsonrpc": "2.0" and a method')
        )
    if params in (None, []):
        params = {}
    if not isinstance(params, dict):
        return error_reply(request_id, UsageError("params is an object, of parameters by name"))
    deadline = params.pop("deadline", message.get("deadline"))
    verbose = params.pop("verbose", False) is True
    wants_reply, asks_version = "id" in message, "client" in message
    return Request(request_id, wants_reply, method, params, deadline, verbose, asks_version)


def _reply(request_id: object, log: Sequence[str], with_version: bool, **outcome: object) -> bytes:
    extras = {"log": log, "version": with_version and __version__}
    extras = {key: value for key, value in extras.items() if value}
    return to_json({"jsonrpc": "2.0", "id": request_id, **outcome, **extras})


def result_reply(
    request_id: object, result: object, log: Sequence[str] = (), with_version: bool = False
) -> bytes:
    return _reply(request_id, log, with_version, result=result)


def error_reply(
    request_id: object, error: RecorderError, log: Sequence[str] = (), with_version: bool = False
) -> bytes:
    described = {"code": error.code, "message": str(error), "data": {"kind": error.kind}}
    return _reply(request_id, log, with_version, error=described)


def build_request(method: str, params: dict[str, object]) -> bytes:
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params, "client": __version__}
    try:
        request = to_json(call)
    except TypeError:
        raise UsageError(
            "each parameter must be text, a number, true, false, or a list of those"
        ) from None
    if len(request) > MAX_REQUEST_BYTES:
        raise UsageError(f"the request is larger than {MAX_REQUEST_BYTES // 1024} KiB")
    return request


def read_reply(reply: dict[str, Any]) -> Any:
    for line in reply.get("log", ()):  # There are none unless the request was verbose.
        print(f"daemon: {line}", file=sys.stderr)
    if "error" in reply:
        raise rebuild(reply["error"]["data"]["kind"], reply["error"]["message"])
    return reply["result"]
