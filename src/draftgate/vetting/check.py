"""Everything that can be proved wrong with a config before a gateway runs on it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from draftgate.config import Config
from draftgate.core.rules import Budget, Rule
from draftgate.errors import ConfigError
from draftgate.gateway import Gateway
from draftgate.store.batch import Batch
from draftgate.store.history import History, open_history
from draftgate.tools.catalog import Catalog, Served
from draftgate.vetting import reach
from draftgate.vetting.activity import discord
from draftgate.vetting.findings import Finding, merged
from draftgate.vetting.staffing import Staff

_BETWEEN_SENTENCES = re.compile(r"(?<=[.?]) (?=[A-Z])")


async def check(config: Config, with_people: bool = True) -> list[Finding]:
    # Loading stops at the first broken rule, so the tools are loaded with none.
    bare = _with_only(config, [])
    try:
        async with Gateway(bare).inspected() as catalog:
            if broken := list(_broken(config, catalog)):
                return broken  # what the other rules do depends on these
            catalog.adopt(config)
            findings = list(_check_rules(config, catalog))
            served = _in_use(catalog)
    except ConfigError as error:
        return unloadable(error, config)
    if with_people:
        is_away = config.database.type and not config.is_database_named  # as in a CI job
        with nullcontext() if is_away else open_history(config) as history:
            findings += _check_people(config, served, history)
            # A note, for `--strict` is run on new rules before they are reloaded.
            if history and (found := discord(config, history)):
                findings.append(Finding("note", "rules_not_active", (), *found))
    return merged(findings)


def unloadable(error: ConfigError, config: Config | None = None) -> list[Finding]:
    """A config's own faults come one to a line."""
    if config:
        return [_from_message(str(error).removeprefix(f"{config.path}: "))]
    return [_from_message(line) for line in str(error).splitlines()]


def _from_message(message: str, *rules: str) -> Finding:
    *cause, remedy = _BETWEEN_SENTENCES.split(message)
    if not cause:
        cause, remedy = [remedy], "Correct it. The gateway does not load this config."
    return Finding("error", "does_not_load", rules, " ".join(cause), remedy)


def _with_only(config: Config, clauses: Sequence[Rule | Budget]) -> Config:
    kinds = {"rules": Rule, "budgets": Budget}
    return config.model_copy(
        update={key: [one for one in clauses if isinstance(one, kinds[key])] for key in kinds}
    )


def _in_use(catalog: Catalog) -> list[Served]:
    return [one for one in catalog.every() if one.tenants and one.policy.mode != "disabled"]


def _broken(config: Config, catalog: Catalog) -> Iterator[Finding]:
    clauses: list[Rule | Budget] = [*config.rules, *config.budgets]
    for clause in clauses:
        try:
            catalog.adopt(_with_only(config, [clause]))
        except ConfigError as error:
            place = f'{config.path}: {clause.kind} "{clause.name}": '
            yield _from_message(str(error).removeprefix(place), clause.name)


def _check_rules(config: Config, catalog: Catalog) -> Iterator[Finding]:
    if not config.names_tools:
        remedy = 'Add tools = ["your_module"], or an upstream.'
        yield Finding("warning", "no_tools", (), "It names no tools.", remedy)
    unheard = [name for name in config.upstreams if catalog.is_unheard(name)]
    for name in unheard:
        cause = f"Upstream {name} did not list its tools, so rules were not checked against them."
        yield Finding("warning", "upstream_unheard", (), cause, "Bring it up, and check again.")
    served, known = _in_use(catalog), catalog.versions()
    for rule in config.rules:
        if not unheard or all(pattern in known for pattern in rule.tools):
            yield from reach.idle(rule, served)
    for one in served:
        yield from reach.unguarded(one)


def _check_people(
    config: Config, served: Sequence[Served], history: History | None
) -> Iterator[Finding]:
    if history is None:
        cause = "There is no database, so quorums were not checked against people."
        yield Finding("note", "people_unchecked", (), cause, "Run it where the gateway runs.")
        return
    for tenant in sorted({tenant for one in served for tenant in one.tenants}):
        with history.batch(tenant) as batch:
            provider = (
                config.sign_in if config.sign_in and config.sign_in.tenant == tenant else None
            )
            staff = Staff(tenant, [*batch.principals.all().values()], _unattended(batch), provider)
        for one in served:
            if tenant in one.tenants:
                yield from staff.check(one.policy)


def _unattended(batch: Batch) -> set[str]:
    """The agents that hold a token to act for nobody."""
    return {
        token.name
        for token in batch.tokens.all().values()
        if token.works(batch.now) and not (token.acts_for or token.delegate)
    }
