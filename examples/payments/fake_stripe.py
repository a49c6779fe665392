"""A stand-in for Stripe's charges, refunds and idempotency keys. It keeps its records in memory.

Run as a program, it makes each refund and then hangs up without answering.
"""

import argparse
import json
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

Form = dict[str, str]
Answer = tuple[int, dict]


def error(status: int, kind: str, code: str | None = None) -> Answer:
    return status, {"error": {"type": kind, "code": code, "message": code or kind}}


@dataclass
class Use:
    """The first request with a key. It has no answer while it runs."""

    form: Form
    began: float
    answer: Answer | None = None


class FakeStripe(ThreadingHTTPServer):
    key_lasts = 24 * 3600
    hangs_up = False

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.charges = {"ch_1": 12_000}
        self.refunds: list[dict] = []
        self._uses: dict[str, Use] = {}
        self._lock = threading.Lock()

    def get(self, path: str, query: Form) -> Answer:
        if path == "/v1/refunds":
            return 200, self._page(query)
        if (id := path.removeprefix("/v1/charges/")) not in self.charges:
            return error(404, "invalid_request_error", "resource_missing")
        charge = {"object": "charge", "id": id, "status": "succeeded", "captured": True}
        amounts = {"amount": self.charges[id], "amount_refunded": self._refunded(id)}
        return 200, charge | amounts | {"currency": "eur"}

    def post(self, form: Form, key: str | None) -> tuple[Answer, bool]:
        """The answer to a request for a refund, and whether it is a replay."""
        with self._lock:
            if (first := self._uses.get(key)) and time.monotonic() - first.began < self.key_lasts:
                if first.form != form:
                    return error(400, "idempotency_error"), False
                if first.answer is None:
                    return error(409, "idempotency_error", "idempotency_key_in_use"), False
                return first.answer, True
            # What is turned away here is not stored, so the key stays free.
            if refusal := self.validate(form):
                return refusal, False
            use = Use(form, time.monotonic())
            if key:
                self._uses[key] = use
        use.answer = self.execute(form)  # stored whatever it is, a 500 too
        return use.answer, False

    def validate(self, form: Form) -> Answer | None:
        if form.get("charge") not in self.charges:
            return error(404, "invalid_request_error", "resource_missing")
        left = self.charges[form["charge"]] - self._refunded(form["charge"])
        if not (form.get("amount", "").isdecimal() and 0 < int(form["amount"]) <= left):
            return error(400, "invalid_request_error", "amount_too_large")
        return None

    def execute(self, form: Form) -> Answer:
        metadata = {name[9:-1]: form[name] for name in form if name.startswith("metadata[")}
        refund = {"object": "refund", "status": "succeeded", "metadata": metadata}
        refund |= {"charge": form["charge"], "amount": int(form["amount"])}
        with self._lock:
            refund["id"] = f"re_{len(self.refunds) + 1}"
            self.refunds.append(refund)
        print("Refund {id}: {amount} cents of {charge}".format_map(refund), file=sys.stderr)
        return 200, refund

    def _refunded(self, charge: str) -> int:
        return sum(one["amount"] for one in self.refunds if one["charge"] == charge)

    def _page(self, query: Form) -> dict:
        found = [one for one in reversed(self.refunds) if one["charge"] == query.get("charge")]
        if after := query.get("starting_after"):
            found = found[[one["id"] for one in found].index(after) + 1 :]
        limit = int(query.get("limit", 10))
        page = {"data": found[:limit], "has_more": len(found) > limit}
        return {"object": "list", "url": "/v1/refunds"} | page


class Handler(BaseHTTPRequestHandler):
    server: FakeStripe

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        self._send(self.server.get(url.path, dict(parse_qsl(url.query))))

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path != "/v1/refunds":
            self._send(error(404, "invalid_request_error"))
            return
        answer, replayed = self.server.post(form, self.headers["Idempotency-Key"])
        if not self.server.hangs_up:
            self._send(answer, replayed)

    def log_message(self, *_: object) -> None:
        pass

    def _send(self, answer: Answer, replayed: bool = False) -> None:
        self.send_response(answer[0])
        self.send_header("Content-Type", "application/json")
        if replayed:
            self.send_header("Idempotent-Replayed", "true")
        self.end_headers()
        self.wfile.write(json.dumps(answer[1]).encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8760)
    with FakeStripe(parser.parse_args().port) as fake, suppress(KeyboardInterrupt):
        fake.hangs_up = True
        print(f"The stand-in for Stripe is ready at {fake.url}", file=sys.stderr)
        fake.serve_forever()
