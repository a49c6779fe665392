"""A stand-in for the supply-chain system. Run it to list its review requests."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("erp.db")
SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, region TEXT);
CREATE TABLE IF NOT EXISTS shipments (order_id TEXT PRIMARY KEY, status TEXT, arrives TEXT);
CREATE TABLE IF NOT EXISTS payments (order_id TEXT PRIMARY KEY, amount INTEGER);
CREATE TABLE IF NOT EXISTS contracts (order_id TEXT PRIMARY KEY, terms TEXT);
CREATE TABLE IF NOT EXISTS review_requests (id INTEGER PRIMARY KEY, order_id, wanted, reason, key);
INSERT OR IGNORE INTO orders VALUES ('PO-1', 'north'), ('PO-2', 'south'), ('PO-3', 'overseas');
INSERT OR IGNORE INTO shipments SELECT id, 'booked', '2030-03-20' FROM orders;
INSERT OR IGNORE INTO payments SELECT id, 4800000 FROM orders;
INSERT OR IGNORE INTO contracts SELECT id, 'sea freight, net 30' FROM orders;
"""


def grants(operation: int, table: str | None, *_: str | None) -> int:
    """What a database role would grant the gateway: read anything, add review requests."""
    reads = operation in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_TRANSACTION)
    requests = (operation, table) == (sqlite3.SQLITE_INSERT, "review_requests")
    return sqlite3.SQLITE_OK if reads or requests else sqlite3.SQLITE_DENY


def query(sql: str, *values: Any) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(FILE)) as db, db:
        db.executescript(SCHEMA)
        db.set_authorizer(grants)
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


if __name__ == "__main__":
    sql = "SELECT * FROM review_requests JOIN shipments USING (order_id)"
    for request in query(sql):
        print(
            "Request {id}: {order_id} wanted by {wanted}, still due {arrives}".format_map(request)
        )
