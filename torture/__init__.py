"""Real servers under faults, judged by a target's own ledger. See docs/torture.md."""
