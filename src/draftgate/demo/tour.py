"""The interactive demo: the agent proposes, the user decides in the inbox, and this narrates."""

import asyncio
from collections.abc import Iterator
from typing import NoReturn

from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from draftgate.core.people import REQUESTER
from draftgate.core.quorum import Requirement
from draftgate.demo import cast
from draftgate.demo.links import Links
from draftgate.demo.stage import Stage
from draftgate.display import counted, visible
from draftgate.states import State
from draftgate.views import ActionView

# A wait would not do: it is not woken by a sign-in, or by one vote of two.
_LOOK_EVERY = 0.2  # seconds


async def play(stage: Stage) -> NoReturn:
    """Runs until Ctrl-C, so that the inbox still answers after the last click."""
    tour = _Tour(stage)
    await tour.begin()
    while True:
        await tour.catch_up()
        await asyncio.sleep(_LOOK_EVERY)


class _Tour:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._print = stage, stage.console.print
        self._links = Links(stage.gateway)
        self._requests: dict[str, cast.Request] = {}
        self._told: set[tuple[str, ...]] = set()
        self._turns: dict[str, list[str]] = {}
        self._mid_paragraph = False

    async def begin(self) -> None:
        table = _grid()
        for request in cast.REQUESTS:
            action = await request.propose(self._stage.agent)
            self._requests[action.id] = request
            table.add_row(request.label, action.summary, Text(_needs(action), "dim"))
        self._print("draftgate demo", style="bold")
        self._print("An agent has proposed four writes to a simulated shop and ticket desk.\n")
        self._print(table)
        self._print("\nYou play the people. Approve or reject, in any order. Ctrl-C ends it.\n")

    async def catch_up(self) -> None:
        """Tell what has happened since the last look."""
        actions = (await self._stage.agent.actions(run_id=cast.RUN)).items[::-1]
        for action in actions:
            await self._narrate(action)
        open_states = {action.state for action in actions if action.in_progress}
        # While a write runs the links wait, so that they are the last thing on the screen.
        if open_states == {State.PENDING}:
            await self._invite(actions)
        elif not open_states and self._is_news("the end"):
            await self._conclude()

    async def _narrate(self, action: ActionView) -> None:
        request = self._requests[action.id]
        for vote in _votes(action):
            if self._is_news(action.id, vote):
                self._say(request, vote)
        if not action.in_progress and self._is_news(action.id, action.state):
            held = counted((await self._stage.shop.counts())[request.writes], request.writes)
            self._say(request, Text.assemble(_outcome(action), f" The shop holds {held}."))
        if action.reopened and self._is_news(action.id, "reopened"):
            self._say(request, "Reopened. An agent could now ask again; this one does not.")

    async def _invite(self, actions: list[ActionView]) -> None:
        """Show whose turn it is, when that has changed or someone needs a new link."""
        turns: dict[str, list[str]] = {}
        for name in cast.PEOPLE:
            for action in actions:
                if _waits_for(action, name):
                    turns.setdefault(name, []).append(self._requests[action.id].label.lower())
        if not await self._links.renew(turns) and turns == self._turns:
            return
        self._turns = turns
        self._heading("Open a link to sign in as that person:")
        for name, labels in turns.items():
            link = self._links.get(name)
            duty = f"{'' if link else ' is signed in, and'} decides the {' and '.join(labels)}"
            self._print(Text.assemble("  ", (name, "bold"), duty))
            # Left for the terminal to wrap, so that it can be clicked and copied whole.
            self._print(f"  {link or self._stage.gateway.url}", style="cyan", soft_wrap=True)
        self._print()

    async def _conclude(self) -> None:
        counts = await self._stage.shop.counts()
        held = ", ".join(counted(number, kind) for kind, number in counts.items())
        self._heading(f"Nothing is left to decide. The shop holds {held}.")
        self._print("`draftgate demo --check` tries replays, expiry, a lost reply and an undo.")
        self._print("The inbox stays open until you press Ctrl-C.")

    def _is_news(self, *what: str) -> bool:
        is_news = what not in self._told
        self._told.add(what)
        return is_news

    def _say(self, request: cast.Request, sentence: RenderableType) -> None:
        line = _grid()
        line.add_row(request.label, sentence)
        self._print(line)
        self._mid_paragraph = True

    def _heading(self, text: str) -> None:
        self._print(f"\n{text}" if self._mid_paragraph else text, style="bold")
        self._mid_paragraph = False


def _grid() -> Table:
    label = Column(style="bold", width=max(len(request.label) for request in cast.REQUESTS))
    return Table(label, box=None, show_header=False, padding=(0, 0, 0, 2))


def _needs(action: ActionView) -> str:
    needs = [
        f"the {action.requester}"
        if need.roles == [REQUESTER]
        else f"{need.quorum} from {' or '.join(need.roles)}"
        for need in action.required
    ]
    return f"needs {' and '.join(needs)}" if needs else "allowed by a rule"


def _waits_for(action: ActionView, name: str) -> bool:
    return action.state is State.PENDING and any(
        Requirement(need.rule, tuple(need.roles)).fits(name, cast.PEOPLE[name], action.requester)
        for need in action.required
        if name not in need.votes
    )


def _votes(action: ActionView) -> Iterator[str]:
    quorum = max((need.quorum for need in action.required), default=0)
    for number, vote in enumerate(action.approvals, 1):
        verb = f"approved ({number} of {quorum})" if vote.decision == "approve" else "rejected it"
        yield f'{vote.by} {verb}: "{visible(vote.note)}"' if vote.note else f"{vote.by} {verb}."


def _outcome(action: ActionView) -> Text:
    match action.state:
        case State.COMPLETED:
            return Text(f"Wrote and verified {action.evidence['id']}.", "green")
        case State.DENIED | State.EXPIRED | State.CANCELLED | State.INVALIDATED:
            return Text(f"{action.state.capitalize()}, so nothing was sent.", "yellow")
        case _:
            return Text(f"{action.state.capitalize()}. {action.error or ''}", "red")
