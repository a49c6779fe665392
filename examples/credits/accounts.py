"""A stand-in for the customers' accounts. Run it to list the credits."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("accounts.db")
SCHEMA = "CREATE TABLE IF NOT EXISTS credits (id INTEGER PRIMARY KEY, customer, amount)"


def query(sql: str, *values: Any) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(FILE)) as db, db:
        db.execute(SCHEMA)
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


if __name__ == "__main__":
    for credit in query("SELECT * FROM credits"):
        print("Credit {id}: {amount} EUR for {customer}".format_map(credit))
