"""The inbox: server-rendered pages, and a thin door onto the gateway."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
