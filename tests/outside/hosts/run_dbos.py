"""Starts the page's workflow, or recovers it, and waits for its end."""

from hosting import ORDERS, hand_back

# isort: split
from app import settle
from dbos import DBOS, SetWorkflowID

from draftgate.errors import Problem

DBOS(config={"name": "desk", "system_database_url": "sqlite:///dbos.db", "log_level": "ERROR"})
DBOS.launch()
try:
    with SetWorkflowID("ticket-1"):
        handle = DBOS.start_workflow(settle, ORDERS["account"], 500)
    hand_back(result=handle.get_result(polling_interval_sec=0.1))
except Problem as problem:
    hand_back(code=problem.code, detail=problem.detail)
finally:
    DBOS.destroy()
