"""The wire to PostgreSQL: all that was sent since the last answer travels in one round trip.

It uses libpq's pipeline mode through `psycopg.pq`. A cursor takes ten times as long for each
statement, and that is more than the server does.
"""

from functools import cache
from hashlib import sha256
from typing import Any

import psycopg
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import IntDumper
from psycopg.waiting import Wait

from draftgate.store.wires import Row

# A plan that was made while a table was small must not go on scanning all of it. So plans avoid
# scans, and are made afresh after this many round trips.
_PLANS_LAST = 256
_PLAN_ONCE = """
    SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off
"""
# A prepared statement has gone, or no longer fits its table. Only a new connection mends that.
_SPOILT = (psycopg.errors.InvalidSqlStatementName, psycopg.errors.FeatureNotSupported)

_Sent = tuple[str, Any, Any, list[Row]]  # SQL, values, their formats, and the list for its rows


class Pipeline:
    is_far = True

    def __init__(self, driver: psycopg.Connection[Any]) -> None:
        self._driver, self._link = driver, driver.pgconn
        self._values = Transformer(driver.cursor())
        self._values.adapters.register_dumper(int, IntDumper)  # as text, which has no width
        self._waiting: list[_Sent] = []
        self._prepared: set[str] | None = None
        self._trips = 0

    def dedicate(self) -> None:
        # A pooler such as PgBouncer lends its server for one transaction, and makes up a process
        # id. Nothing that outlasts a transaction can be left there.
        served_by = self._driver.execute("SELECT pg_backend_pid()").fetchone()
        if served_by == (self._link.backend_pid,):
            self._driver.execute(_PLAN_ONCE)
            self._prepared = set()

    def send(self, sql: str, arguments: Row) -> list[Row]:
        values = self._values.dump_sequence(arguments, [PyFormat.AUTO] * len(arguments))
        self._waiting.append((sql, values, self._values.formats, rows := list[Row]()))
        return rows

    def settle(self) -> None:
        if not self._waiting:
            return
        self._trips += 1
        if self._prepared and not self._trips % _PLANS_LAST:
            self._waiting.insert(0, ("DISCARD PLANS", None, None, []))
        waiting, self._waiting = self._waiting, []
        try:
            answers = self._driver.wait(self._exchange(waiting))
        except BaseException:
            self._driver.close()  # nobody knows where the pipeline stands
            raise
        for result, awaited in answers:
            if result.status == ExecStatus.FATAL_ERROR:
                if isinstance(error := _error_of(result), _SPOILT) and self._prepared:
                    self._driver.close()
                    raise psycopg.OperationalError(*error.args)  # a lost connection is tried again
                raise error
            if isinstance(awaited, str):
                self._prepared = {*(self._prepared or ()), awaited}
            elif count := result.ntuples:
                self._values.set_pgresult(result)
                awaited += self._values.load_rows(0, count, tuple)
        self._values.set_pgresult(None)

    def roll_back(self) -> None:
        self._waiting = []
        self._driver.rollback()

    def has_refused(self) -> bool:
        return self._link.transaction_status == TransactionStatus.INERROR

    def _exchange(self, statements: list[_Sent]) -> PQGen[list[tuple[PGresult, str | list[Row]]]]:
        """Each result, with the SQL that it prepared or else the list that awaits its rows."""
        link, prepared = self._link, self._prepared
        awaited: list[str | list[Row]] = []
        preparing = set[str]()
        link.enter_pipeline_mode()
        for sql, values, formats, rows in statements:
            if prepared is None or not values:
                link.send_query_params(sql.encode(), values, None, formats, Format.BINARY)
            else:
                if sql not in prepared and sql not in preparing:
                    link.send_prepare(_name(sql), sql.encode())
                    preparing.add(sql)
                    awaited.append(sql)
                link.send_query_prepared(_name(sql), values, formats, Format.BINARY)
            awaited.append(rows)
        link.pipeline_sync()
        results: list[PGresult] = []
        while not results or results[-1].status != ExecStatus.PIPELINE_SYNC:
            while link.is_busy():  # or `get_result` would wait, and keep the GIL
                if (yield Wait.RW if link.flush() else Wait.R):
                    link.consume_input()
            if link.status != ConnStatus.OK:
                raise psycopg.OperationalError(link.get_error_message())
            if result := link.get_result():  # None parts one statement's from the next's
                results.append(result)
        link.exit_pipeline_mode()
        return [*zip(results[:-1], awaited, strict=True)]


@cache
def _name(sql: str) -> bytes:
    return sha256(sql.encode()).hexdigest()[:32].encode()


def _error_of(result: PGresult) -> psycopg.Error:
    code = (result.error_field(DiagnosticField.SQLSTATE) or b"").decode()
    try:
        kind = psycopg.errors.lookup(code)
    except KeyError:
        kind = psycopg.OperationalError
    return kind(result.get_error_message())
