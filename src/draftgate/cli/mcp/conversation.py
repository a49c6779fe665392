"""What a client and the gateway have said that must outlast a connection. No I/O.

Lines pass through as they came. Each is read only to learn what is unanswered, and what a new
connection must be told so that the client can carry on.
"""

import json
from itertools import count
from typing import Any

import jiter

Message = dict[str, Any]
Id = str | int

PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR = -32700, -32600, -32603
_LISTEN, _CANCELLED = "subscriptions/listen", "notifications/cancelled"
_OPENINGS = ("initialize", "server/discover")
_LISTS = ("tools", "prompts", "resources")
_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
LOST = (
    "The connection to the gateway was lost before it answered. Calling again with the same "
    "arguments is safe: it joins the same action, and nothing runs twice."
)
TOO_LARGE = "A message was over the gateway's limit, so it closed the connection. Send less."


class BadLine(Exception):
    """A line that is not passed on."""

    def __init__(self, request_id: Id | None, code: int, why: str) -> None:
        self.answer = _error(request_id, code, f"{why} Nothing was sent to the gateway.")


def read(line: bytes, limit: int) -> Message:
    try:
        # Leniently, so that even a refusal can carry the request's id.
        message = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise BadLine(None, PARSE_ERROR, "This line is not JSON.") from None
    if not isinstance(message, dict) or type(message.get("id", 0)) not in (str, int):
        raise BadLine(None, INVALID_REQUEST, "Send one JSON-RPC message on each line.")
    request_id = message.get("id") if "method" in message else None
    if len(line) > limit:
        why = f"This message has {len(line)} bytes, and the gateway takes at most {limit}."
        raise BadLine(request_id, INVALID_REQUEST, why)
    try:
        line.decode()
    except UnicodeDecodeError:
        raise BadLine(request_id, PARSE_ERROR, "This message is not UTF-8.") from None
    return message


def refusal(message: Message, why: str) -> list[bytes]:
    """The answer to what could not be sent. Lines of `why` after the first are for a person."""
    if "method" not in message or "id" not in message:
        return []
    # A client shows its user why an opening failed. Any other error goes to the model.
    told = why if message["method"] in _OPENINGS else why.partition("\n")[0]
    return [_error(message["id"], INTERNAL_ERROR, told)]


class Conversation:
    def __init__(self) -> None:
        self._unanswered: dict[Id, Message] = {}
        self._handshake: Message | None = None
        self._capabilities: Message = {}
        self._receipts: list[bytes] = []
        self._subscribed: set[str] = set()
        self._replayed: set[Id] = set()
        self._acknowledged: set[Id] = set()
        # Each connection numbers its own requests from the start. Under those numbers, a late
        # answer to an old question would pass for the answer to a new one.
        self._questions: dict[str, Id] = {}
        self._names = (f"draftgate-bridge-{number}" for number in count())

    def from_client(self, message: Message, line: bytes) -> list[bytes]:
        """What to send to the gateway."""
        if "method" not in message:
            asked = self._questions.pop(message.get("id", ""), None)
            return [] if asked is None else [_line({**message, "id": asked})]
        if "id" in message:
            self._unanswered[message["id"]] = message
        elif message["method"] == _CANCELLED:
            self._settle(_params(message).get("requestId"))
        return [line]

    def from_gateway(self, line: bytes) -> list[bytes]:
        """What to give the client."""
        message = jiter.from_json(line)
        if "method" not in message:
            return [line] if self._is_for_client(message) else []
        if "id" in message:
            self._questions[name := next(self._names)] = message["id"]
            return [_line({**message, "id": name})]
        if message["method"] == _CANCELLED:
            for name, asked in self._questions.items():
                if asked == _params(message).get("requestId"):
                    del self._questions[name]
                    return [_notification(_CANCELLED, requestId=name)]
        if message["method"] == "notifications/subscriptions/acknowledged":
            return self._acknowledge(_params(message)) or [line]
        return [line]

    def take_receipts(self) -> list[bytes]:
        """The ids of the tool calls that have just been answered, and were still awaited."""
        receipts, self._receipts = self._receipts, []
        return receipts

    def interrupt(self, why: str = LOST) -> list[bytes]:
        """What to give the client when the connection is lost. Only listening is ever resent."""
        lost = [key for key, sent in self._unanswered.items() if sent["method"] != _LISTEN]
        lines = [_error(key, INTERNAL_ERROR, why) for key in lost]
        lines += [_notification(_CANCELLED, requestId=name) for name in self._questions]
        for key in lost:
            self._settle(key)
        self._questions.clear()
        self._replayed.clear()
        return lines

    def resume(self) -> tuple[list[bytes], list[bytes]]:
        """What to send first on a new connection, and what to give the client."""
        if self._handshake is None:
            return [_line(listen) for listen in self._unanswered.values()], []
        replay = [
            self._replay("initialize", self._handshake),
            _notification("notifications/initialized"),
            *(self._replay("resources/subscribe", {"uri": uri}) for uri in self._subscribed),
        ]
        lists = [kind for kind in _LISTS if self._capabilities.get(kind, {}).get("listChanged")]
        return replay, _changes(lists, sorted(self._subscribed))

    def _is_for_client(self, response: Message) -> bool:
        if response.get("id") in self._replayed:
            return False
        request = self._settle(response.get("id"))
        if request and request["method"] == "tools/call":
            self._receipts.append(json.dumps(request["id"]).encode())
        if request and "result" in response:
            match request["method"]:
                case "initialize":
                    self._handshake = _params(request)
                    self._capabilities = response["result"]["capabilities"]
                case "resources/subscribe":
                    self._subscribed.add(_params(request)["uri"])
                case "resources/unsubscribe":
                    self._subscribed.discard(_params(request)["uri"])
        return True

    def _acknowledge(self, params: Message) -> list[bytes]:
        """The second time, the client hears instead that all it listens to may have changed."""
        key, honoured = params["_meta"][_SUBSCRIPTION], params["notifications"]
        if key not in self._acknowledged:
            self._acknowledged.add(key)
            return []
        lists = [kind for kind in _LISTS if honoured.get(f"{kind}ListChanged")]
        uris = honoured.get("resourceSubscriptions", [])
        return _changes(lists, uris, _meta={_SUBSCRIPTION: key})

    def _settle(self, key: object) -> Message | None:
        if not isinstance(key, str | int):
            return None
        self._acknowledged.discard(key)
        return self._unanswered.pop(key, None)

    def _replay(self, method: str, params: Message) -> bytes:
        self._replayed.add(name := next(self._names))
        return _line({"id": name, "method": method, "params": params})


def _changes(lists: list[str], uris: list[str], **params: Any) -> list[bytes]:
    return [
        *(_notification(f"notifications/{kind}/list_changed", **params) for kind in lists),
        *(_notification("notifications/resources/updated", uri=uri, **params) for uri in uris),
    ]


def _params(message: Message) -> Message:
    params = message.get("params")
    return params if isinstance(params, dict) else {}


def _notification(method: str, **params: Any) -> bytes:
    return _line({"method": method, "params": params})


def _error(request_id: Id | None, code: int, why: str) -> bytes:
    return _line({"id": request_id, "error": {"code": code, "message": why}})


def _line(message: Message) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}).encode()
