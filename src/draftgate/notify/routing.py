"""Which notices a change gives rise to, and for which channels. This runs in its transaction."""

import re
import secrets
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from draftgate.config import Config
from draftgate.config.notifying import ChannelSettings
from draftgate.core.action import Action
from draftgate.core.lint import suggest
from draftgate.errors import ConfigError
from draftgate.states import Code, State
from draftgate.store.batch import Batch
from draftgate.store.outbox import Kind, Notice

KEPT_FOR = timedelta(days=7)
# The gateway settles most doubts by itself within this time, and then nobody need be told.
_OWN_CHECKS = timedelta(minutes=5)
_UNDER_WAY = (State.PENDING, State.EXECUTING, State.UNKNOWN)


def enqueue(batch: Batch, channels: Mapping[str, ChannelSettings]) -> None:
    for name, channel in channels.items():
        if batch.tenant in channel.tenants:
            for action in batch.changed.values():
                if _is_routed(channel, action):
                    _enqueue(batch, name, channel, batch.was[action.id], action)


def check_tools(config: Config, tools: Collection[str]) -> None:
    """An upstream lists its tools later, so a name that could be one of its own passes."""
    prefixes = [upstream.prefix for upstream in config.upstreams.values()]
    for name, channel in config.channels.items():
        for pattern in channel.tools or ():
            fixed = re.split(r"[*?[]", pattern)[0]
            may_come = any(one.startswith(fixed) or fixed.startswith(one) for one in prefixes)
            if not (may_come or any(fnmatchcase(tool, pattern) for tool in tools)):
                with config.blamed(f"channels.{name}: "):
                    raise ConfigError(f"no tool matches {pattern!r}. {suggest(pattern, tools)}")


def sole_id(action_id: str, channel: str, kind: Kind) -> str:
    """For a kind of which an action has one in each channel."""
    return f"{action_id}_{channel}_{kind}"


def _is_routed(channel: ChannelSettings, action: Action) -> bool:
    terms = action.terms
    by_rule = channel.rules is None or any(rule in terms.rules for rule in channel.rules)
    by_tool = channel.tools is None or any(fnmatchcase(terms.tool, one) for one in channel.tools)
    return by_rule and by_tool


def _enqueue(
    batch: Batch, name: str, channel: ChannelSettings, before: Action | None, action: Action
) -> None:
    def notice(key: str, kind: Kind, at: datetime) -> Notice:
        return Notice(
            id=key,
            channel=name,
            kind=kind,
            action_id=action.id,
            state=action.state,
            attempt=action.attempt,
            at=at,
            due_at=at,
            drop_at=at + KEPT_FOR,
        )

    for kind, wait in _news(before, action):
        if channel.edits if kind == "changed" else kind in channel.notices:
            key = f"{action.id}_{secrets.token_hex(6)}"
            batch.outbox.add(key, notice(key, kind, batch.now + wait))

    was_pending = before is not None and before.state is State.PENDING
    if "reminder" in channel.notices and was_pending != (action.state is State.PENDING):
        key = sole_id(action.id, name, "reminder")
        at = action.expires_at - min(channel.remind_before, (action.expires_at - batch.now) / 2)
        if before is None:
            batch.outbox.add(key, notice(key, "reminder", at))
        elif was_pending:
            batch.outbox.discard(key)
        else:
            batch.outbox.put(key, notice(key, "reminder", at))


def _news(before: Action | None, action: Action) -> Iterator[tuple[Kind, timedelta]]:
    at_once, has_moved = timedelta(), before is None or before.state is not action.state
    if has_moved and action.state is State.PENDING:
        yield "requested", at_once
    if before is None:
        return
    involved_people = _involved_people(action)
    if action.glass and not before.glass:
        yield "glass_broken", at_once
    if action.state is State.UNKNOWN and (has_moved or before.attempt != action.attempt):
        yield "unknown", _OWN_CHECKS if action.doubt else at_once
    if has_moved and involved_people and _is_outcome(action):
        yield "outcome", at_once
    was_told = involved_people or before.state is State.UNKNOWN
    if was_told and (has_moved or (before.votes, before.glass) != (action.votes, action.glass)):
        yield "changed", at_once


def _involved_people(action: Action) -> bool:
    """Of what a rule or a grant let through, its caller has the outcome at once."""
    terms = action.terms
    was_resolved = any(note.verb == "resolve" for note in action.notes)
    return bool(terms.required and not terms.grant) or bool(terms.edits) or was_resolved


def _is_outcome(action: Action) -> bool:
    if action.state is State.APPROVED:
        return not action.requested  # it waits for the requester
    return action.state not in _UNDER_WAY and action.code is not Code.AMENDED
