"""A model on loopback that speaks the Messages API, and says whatever a test tells it to."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

PATIENCE = 60  # seconds


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.replies = Queue(), Queue()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def begin(self):
        """Waits for the first turn."""
        self.requests.get(timeout=PATIENCE)

    def use(self, tool, **arguments):
        self._call = f"toolu_{uuid.uuid4().hex}"
        block = {"type": "tool_use", "id": self._call, "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        self.replies.put(_events(block, delta, "tool_use"))

    def result(self):
        """Waits for what the last tool gave: whether it is an error, and its text."""
        [result] = [
            block
            for message in self.requests.get(timeout=PATIENCE)["messages"]
            for block in _blocks(message["content"])
            if block.get("tool_use_id") == self._call
        ]
        text = "".join(
            block.get("text") or block["tool_name"] for block in _blocks(result["content"])
        )
        return result.get("is_error", False), text

    def say(self, text):
        self.replies.put(_saying(text))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if request.get("tools") and request.get("stream"):
            self.server.requests.put(request)
            events = self.server.replies.get(timeout=PATIENCE)
        else:  # an errand of the client's own, such as naming the conversation
            events = _saying("Done")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in events:
            self.wfile.write(
                f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
            )

    def log_message(self, *_):
        pass


def _blocks(content):
    return [{"text": content}] if isinstance(content, str) else content


def _saying(text):
    return _events({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")


def _events(block, delta, stop_reason):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    }
    return [
        ("message_start", {"message": message}),
        ("content_block_start", {"index": 0, "content_block": block}),
        ("content_block_delta", {"index": 0, "delta": delta}),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": stop_reason}, "usage": usage}),
        ("message_stop", {}),
    ]
