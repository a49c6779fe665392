"""The words that the gateway and its clients share, above all for where an action stands."""

from enum import StrEnum
from typing import Literal

DEFAULT_PORT = 8750
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The header in which a host names the person whom a delegating agent acts for, percent-encoded.
ON_BEHALF_OF = "Draftgate-On-Behalf-Of"
MASK = "••••••"  # stands for a sensitive value

Risk = Literal["low", "medium", "high"]
Effect = Literal["read", "reversible", "irreversible"]
Decision = Literal["allow", "review", "deny"]
Mode = Literal["enabled", "preview_only", "disabled"]
ExecuteMode = Literal["auto", "manual", "agent"]
# How a tool ended in an agent's process. `refused` says that the target did nothing, `erred` that
# the tool answered with an error, and `raised` that nobody knows.
Ending = Literal["returned", "erred", "refused", "raised"]
Resolution = Literal["happened", "did_not_happen"]


class State(StrEnum):
    """Where an action is in its life."""

    PENDING = "pending"
    APPROVED = "approved"
    EXECUTING = "executing"
    EXECUTED = "executed"
    COMPLETED = "completed"
    FAILED = "failed"
    UNKNOWN = "unknown"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    INVALIDATED = "invalidated"


class Code(StrEnum):
    """Why an action did not succeed."""

    EXECUTION_REFUSED = "execution_refused"
    LOST_IN_RESTORE = "lost_in_restore"
    RESULT_UNKNOWN = "result_unknown"
    VERIFICATION_FAILED = "verification_failed"
    APPROVAL_DENIED = "approval_denied"
    POLICY_DENIED = "policy_denied"
    APPROVAL_EXPIRED = "approval_expired"
    CANCELLED = "cancelled"
    AMENDED = "amended"
    STATE_CHANGED = "state_changed"
    TOOL_CHANGED = "tool_changed"
    POLICY_CHANGED = "policy_changed"
    AUTHORITY_LOST = "authority_lost"
    RECORD_ALTERED = "record_altered"


# It has not started, and may still run or expire.
OPEN = (State.PENDING, State.APPROVED)

# The tool answered, or its effect was found.
HAS_RUN = (State.EXECUTED, State.COMPLETED)

# The tool was called, whatever came of it.
ATTEMPTED = frozenset(
    {State.EXECUTING, State.EXECUTED, State.COMPLETED, State.FAILED, State.UNKNOWN}
)
