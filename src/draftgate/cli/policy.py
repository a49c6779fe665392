"""`draftgate policy`."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from draftgate.cli.local import with_tools
from draftgate.cli.options import AsJson, ConfigPath, OnlyTenant, Tenant, takes_config
from draftgate.cli.output import JsonStream, print_json, say
from draftgate.display import visible
from draftgate.errors import ConfigError, InvalidInput

app = typer.Typer(
    help="Check, explain and try out rules. Nothing is written.",
    callback=takes_config,
    no_args_is_help=True,
)


@app.command()
def check(
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="RULE", help="Turn this rule's warnings into notes. Repeat for more."),
    ] = None,
    people: Annotated[bool, typer.Option(help="Check quorums against the database.")] = True,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Find rules that are broken, never apply, cannot be met, or leave a high risk unguarded.

    Exits with 1 if there is an error.
    """
    from draftgate.config import Config
    from draftgate.vetting import check as checking
    from draftgate.vetting.findings import accepting
    from draftgate.vetting.pages import findings_page

    try:
        loaded = Config.load(config)
    except ConfigError as error:
        findings = checking.unloadable(error)
    else:
        findings = accepting(with_tools(checking.check(loaded, people)), accept or ())
    failing = ("error", "warning") if strict else ("error",)
    has_failed = any(finding.level in failing for finding in findings)
    if as_json:
        print_json({"ok": not has_failed, "findings": findings})
    else:
        _print(findings_page(findings))
    raise typer.Exit(int(has_failed))


@app.command()
def explain(
    what: Annotated[str, typer.Argument(metavar="TOOL|ID", help="A tool, or a stored action.")],
    input: Annotated[
        str | None, typer.Argument(metavar="[INPUT]", help="The tool's input as JSON, or -.")
    ] = None,
    requester: Annotated[str | None, typer.Option(help="Whom the call is for.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent that makes it.")] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show why a call gets its decision: each rule and budget, on which values, and who approves.

    It runs the tool's draft step, and never the tool.
    """
    from draftgate.canonical import parse, text_of
    from draftgate.core.people import Caller, check_tenant
    from draftgate.gateway import Gateway, intake
    from draftgate.identity.people import checked
    from draftgate.vetting.explain import explain_action, explain_call
    from draftgate.vetting.pages import explanation_page

    checked("tenant", check_tenant, tenant)
    is_stored, name = intake.ACTION_ID.fullmatch(what), agent or requester
    if is_stored and (input or name):
        raise InvalidInput.at("ID", "a stored action has its own input, requester and agent")

    async def explained() -> dict[str, Any]:
        if is_stored:
            return await explain_action(Gateway(config), tenant, what)
        if not name:
            raise InvalidInput.at("requester", "say who calls, with --requester, --agent or both")
        saved = sys.stdin.buffer.read() if input == "-" else os.fsencode(input or "{}")
        given = parse(text_of(saved, "INPUT").encode(), "INPUT")
        caller = Caller(name, agent and requester, tenant)
        return await explain_call(Gateway(config), caller, bool(agent), what, given)

    found = with_tools(explained())
    if as_json:
        print_json(found)
    else:
        _print(explanation_page(found))


@app.command()
def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The changed config.")],
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="List only this far back, as in 30d.")
    ] = None,
    tool: Annotated[str | None, typer.Option(help="List only this tool's actions.")] = None,
    tenant: OnlyTenant = None,
    summary: Annotated[bool, typer.Option("--summary", help="Print only the totals.")] = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 1 if anything would differ.")
    ] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Judge the stored actions under a changed config, and list what would differ."""
    from draftgate.core.durations import parse_duration
    from draftgate.core.lint import suggest
    from draftgate.identity.people import checked
    from draftgate.store import system_clock
    from draftgate.store.history import open_history
    from draftgate.vetting.differences import Comparison, in_place_of
    from draftgate.vetting.pages import difference_line, summary_page
    from draftgate.vetting.replay import Replay

    start = system_clock() - checked("since", parse_duration, since) if since else None
    changed, catalog = with_tools(in_place_of(config, file))
    with open_history(changed) as history:
        if history is None:
            raise ConfigError(
                f"{changed.path} has no database yet, so there is nothing to replay. Name the "
                "gateway's config with --config."
            )
        tenants = history.tenants()
        if tenant and tenant not in tenants:
            raise InvalidInput.at("tenant", f"there is no such tenant. {suggest(tenant, tenants)}")
        if not as_json:
            say(f"Replaying {history.name} under {file}.")
        comparison = Comparison(Replay(catalog, history))
        found = comparison.differences([tenant] if tenant else tenants, tool, start)
        shown = (one.as_json() for one in found if not summary)
        if as_json:
            stream = JsonStream("items")
            for one in shown:
                stream.add(one)
            stream.close(summary=comparison.summary())
        else:
            _print(map(difference_line, shown))
            _print(summary_page(comparison.summary()))
    raise typer.Exit(int(exit_code and comparison.summary()["different"] > 0))


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        sys.stdout.write(visible(line) + "\n")
