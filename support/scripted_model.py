"""A model on loopback that speaks the Messages API, and says whatever it is told to."""

import json
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from typing import Any, NamedTuple, Self

PATIENCE = 60  # seconds

Json = dict[str, Any]


@dataclass(frozen=True)
class Use:
    tool: str
    arguments: Json
    id: str = field(default_factory=lambda: f"toolu_{uuid.uuid4().hex}")


class Result(NamedTuple):
    is_error: bool
    text: str


class Turn:
    """What the model has been sent."""

    def __init__(self, request: Json) -> None:
        self.tools = [tool["name"] for tool in request["tools"]]
        blocks = [one for message in request["messages"] for one in _blocks(message["content"])]
        self.text = json.dumps(blocks, ensure_ascii=False)
        self.uses = [Use(one["name"], one["input"], one["id"]) for one in blocks if "input" in one]
        self.results = {one["tool_use_id"]: _result(one) for one in blocks if "tool_use_id" in one}


Reply = str | list[Use]


class ScriptedModel(ThreadingHTTPServer):
    """It follows a script, or with none is led turn by turn."""

    def __init__(self, script: Callable[[Turn], Reply] | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = script or self._as_led
        self._turns, self._replies = Queue[Turn](), Queue[Reply]()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def environment(self, home: Path) -> dict[str, str]:
        """For a Claude Code that reaches nothing but this model, and keeps to that folder."""
        return {
            "HOME": str(home),
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "ANTHROPIC_API_KEY": "not-a-key",
            "ANTHROPIC_BASE_URL": self.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DO_NOT_TRACK": "1",
        }

    def hear(self) -> Turn:
        """Waits for the next turn."""
        self.turn = self._turns.get(timeout=PATIENCE)
        return self.turn

    def use(self, tool: str, /, **arguments: Any) -> None:
        self.use_together(Use(tool, arguments))

    def use_together(self, *uses: Use) -> None:
        self._uses = uses
        self._replies.put([*uses])

    def results(self) -> list[Result]:
        """Waits for what the last tools gave."""
        results = self.hear().results
        return [results[use.id] for use in self._uses]

    def result(self) -> Result:
        [result] = self.results()
        return result

    def say(self, text: str) -> None:
        self._replies.put(text)

    def _as_led(self, turn: Turn) -> Reply:
        self._turns.put(turn)
        return self._replies.get(timeout=PATIENCE)


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # The rest are errands of the client's own, such as naming the conversation.
        is_turn = request.get("tools") and request.get("stream")
        reply = self.server.script(Turn(request)) if is_turn else "Done"
        with suppress(ConnectionError):  # a client may have been killed
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for kind, fields in _events(reply):
                data = json.dumps({"type": kind, **fields})
                self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())

    def log_message(self, *_: Any) -> None:
        pass


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"text": content}] if isinstance(content, str) else content


def _result(block: Json) -> Result:
    texts = (one.get("text") or one.get("tool_name", "") for one in _blocks(block["content"]))
    return Result(block.get("is_error", False), "".join(texts))


def _events(reply: Reply) -> Iterator[tuple[str, Json]]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    yield (
        "message_start",
        {"message": message | {"model": "scripted", "content": [], "usage": usage}},
    )
    for index, (block, delta) in enumerate(_parts(reply)):
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    stop_reason = "end_turn" if isinstance(reply, str) else "tool_use"
    yield "message_delta", {"delta": {"stop_reason": stop_reason}, "usage": usage}
    yield "message_stop", {}


def _parts(reply: Reply) -> list[tuple[Json, Json]]:
    if isinstance(reply, str):
        return [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply})]
    return [
        (
            {"type": "tool_use", "id": use.id, "name": use.tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(use.arguments)},
        )
        for use in reply
    ]
