"""How long a hook may take. Each limit lies inside the next, so that ours is always met first."""

from draftgate.errors import ConfigError

GRACE = 45  # seconds beyond the wait for a person: for the requests before and after it
LAST_RESORT = 2 * GRACE  # when the command ends, whatever it is doing
HOOK_TIMEOUT = 3 * GRACE  # when Claude Code gives up on the hook

DEFAULT_WAIT = 24 * 3600
_LONGEST_WAIT = 20 * DEFAULT_WAIT  # a JavaScript timer of 25 days goes off at once


def checked_wait(seconds: float) -> float:
    if not 0 <= seconds <= _LONGEST_WAIT:
        raise ConfigError(f"wait must be from 0 to {_LONGEST_WAIT} seconds.")
    return seconds
