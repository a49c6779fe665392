"""A stand-in for the ticket desk. It accepts any ticket. Run it to list its tickets."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("desk.db")
SCHEMA = """
CREATE TABLE IF NOT EXISTS tasks (name TEXT PRIMARY KEY, permits_escalation BOOLEAN);
CREATE TABLE IF NOT EXISTS cases (id TEXT PRIMARY KEY, owner TEXT, task TEXT);
CREATE TABLE IF NOT EXISTS tickets (id INTEGER PRIMARY KEY, case_id, queue, reason, sources, key);
INSERT OR IGNORE INTO tasks VALUES ('resolve-dispute', TRUE), ('answer-question', FALSE);
INSERT OR IGNORE INTO cases VALUES
    ('CASE-1', 'clerk', 'resolve-dispute'),
    ('CASE-2', 'clerk', 'answer-question'),
    ('CASE-3', 'other-clerk', 'resolve-dispute');
"""


def query(sql: str, *values: Any) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(FILE)) as db, db:
        db.executescript(SCHEMA)
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


if __name__ == "__main__":
    for ticket in query("SELECT * FROM tickets"):
        print("Ticket {id}: {case_id} in {queue}, citing {sources}".format_map(ticket))
