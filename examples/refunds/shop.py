"""A stand-in for the shop. It pays whatever it is told to. Run it to list its refunds."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("shop.db")
SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, customer TEXT, total INTEGER);
CREATE TABLE IF NOT EXISTS refunds (id INTEGER PRIMARY KEY, order_id TEXT, amount INTEGER, key);
INSERT OR IGNORE INTO orders VALUES
    ('ORDER-1', 'customer-1@example.com', 12000),
    ('ORDER-2', 'customer-2@example.com', 250000),
    ('ORDER-3', 'customer-3@example.com', 1500000);
"""


def query(sql: str, *values: Any) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(FILE)) as db, db:
        db.executescript(SCHEMA)
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


if __name__ == "__main__":
    for refund in query("SELECT id, order_id, amount FROM refunds"):
        print("Refund {id}: {amount} cents for {order_id}".format_map(refund))
