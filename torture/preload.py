"""Imported by the fork server alone, so that a node starts with nothing left to import."""

import gc
import importlib

for name in (
    "torture.node",
    "sqlalchemy.dialects.postgresql.psycopg",
    "sqlalchemy.dialects.sqlite",
    "uvicorn.lifespan.off",
    "uvicorn.protocols.http.auto",
    "uvicorn.protocols.websockets.auto",
    "uvloop",
):
    importlib.import_module(name)

gc.freeze()  # or each node's collector would touch, and so copy, every page
gc.set_threshold(20_000)
