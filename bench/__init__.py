"""Approval cycles a second, for draftgate and its peers in one run. Start it with `make bench`."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
