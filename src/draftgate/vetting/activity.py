"""Whether the rules in a config are the ones that decide."""

from typing import NamedTuple

from draftgate.config import Config
from draftgate.gateway.nodes import is_dead
from draftgate.store.batch import ACTIVE, NO_TENANT
from draftgate.store.history import History


class Discord(NamedTuple):
    cause: str
    remedy: str


def discord(config: Config, history: History) -> Discord | None:
    """None also if no node runs, for the next to start makes its own rules the active ones."""
    with history.batch(NO_TENANT) as batch:
        active, nodes = batch.rules.get(ACTIVE), batch.nodes.all().values()
        live = [one for one in nodes if one.is_live(batch.now) and not is_dead(one)]
    if active is None or not live:
        return None
    behind = ", ".join(one.id for one in live if one.rules != active.digest)
    if all(one.rules != active.digest for one in live):
        return Discord(
            f"No live node has the active rules, so nothing is authorized. Running: {behind}.",
            "Run `draftgate reload` beside each, with the config that should decide.",
        )
    if active.digest != config.rules_digest:
        if stale := ", ".join(one.id for one in live if one.rules == config.rules_digest):
            return Discord(
                f"Other rules have replaced this file's, so these authorize nothing: {stale}.",
                "Get the current config, and run `draftgate reload` beside each. To go back to "
                "this file's, run `draftgate node activate-rules`.",
            )
        return Discord(
            "The active rules are not this file's: the running gateway decides by others.",
            "To have it take these on, run `draftgate reload`. A node that starts with new rules "
            "replaces them too, and the others then authorize nothing.",
        )
    if behind:
        return Discord(
            f"These nodes have other rules than the active ones, and authorize nothing: {behind}.",
            "Give each this config, and run `draftgate reload` there.",
        )
    return None
