"""The simulated shop and ticket desk: a program of its own, which knows nothing of draftgate.

It stores whatever it is sent and never deduplicates, so a repeated write always shows. It prints
its port, and serves until its standard input closes, which happens however its parent ends.
"""

import json
import os
import socket
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request

Record = dict[str, Any]

STOCK: dict[str, list[Record]] = {
    "case": [
        {"id": f"CASE-{number}", "owner": "clerk", "customer": f"customer-{number}@example.com"}
        for number in range(1, 6)
    ],
    "order": [
        {"id": "ORDER-1", "total": 1_990, "customer": "customer-2@example.com"},
        {"id": "ORDER-2", "total": 250_000, "customer": "customer-3@example.com"},
    ],
}


def create_app(db: sqlite3.Connection) -> FastAPI:
    db.execute("CREATE TABLE records (kind TEXT, body TEXT)")
    app = FastAPI(
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
    )

    def records(kind: str) -> list[Record]:
        rows = db.execute("SELECT body FROM records WHERE kind = ?", [kind])
        return [json.loads(body) for (body,) in rows]

    def store(kind: str, record: Record) -> Record:
        with db:
            db.execute("INSERT INTO records VALUES (?, ?)", [kind, json.dumps(record)])
        return record

    @app.get("/{kind}")
    async def find(kind: str, request: Request) -> list[Record]:
        wanted = request.query_params.items()
        return [record for record in records(kind) if wanted <= record.items()]

    @app.post("/{kind}", status_code=201)
    async def create(kind: str, fields: Record, lose_reply: bool = False) -> Record:
        record = store(kind, fields | {"id": f"{kind.upper()}-{len(records(kind)) + 1}"})
        if lose_reply:
            raise HTTPException(504)  # as a proxy does that has given up waiting
        return record

    @app.delete("/{kind}", status_code=204)
    async def delete(kind: str, key: str) -> None:
        with db:
            db.execute(
                "DELETE FROM records WHERE kind = ? AND json_extract(body, '$.key') = ?",
                [kind, key],
            )

    for kind, stock in STOCK.items():
        for record in stock:
            store(kind, record)
    return app


def main() -> None:
    with (
        closing(sqlite3.connect(":memory:")) as db,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        server = uvicorn.Server(uvicorn.Config(create_app(db), log_level="error", lifespan="off"))

        def stop_with_parent() -> None:
            sys.stdin.read()
            server.should_exit = True

        threading.Thread(target=stop_with_parent, daemon=True).start()
        with suppress(BrokenPipeError):  # the parent has already ended
            os.write(sys.stdout.fileno(), b"%d\n" % listener.getsockname()[1])
        server.run([listener])


if __name__ == "__main__":
    main()
