"""A random walk over the real gateway, judged after every request."""

import asyncio
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import seed, settings
from hypothesis.stateful import RuleBasedStateMachine, invariant, run_state_machine_as_test
from world import ADMIN, World

from draftgate.errors import Problem


class Walk(RuleBasedStateMachine):
    def __init__(self, opening, seen):
        super().__init__()
        self.opening, self.seen, self.folder = opening, seen, tempfile.TemporaryDirectory()
        self.loop = asyncio.Runner()
        self.world = self.loop.run(World(Path(self.folder.name)).__aenter__())
        self.shop = self.world.shop
        self.judged = 0

    def teardown(self):
        self.loop.run(self.world.__aexit__())
        self.loop.close()
        self.folder.cleanup()

    def attempt(self, request):
        """Make a request, and let whatever it sets off come to rest."""

        async def run():
            answer = None
            with suppress(Problem):
                answer = await request
            await self.world.gateway.drain()
            return answer

        answer = self.loop.run(run())
        writes = self.shop.writes
        assert max(Counter(call.action_id for call in writes).values(), default=1) == 1
        for number in range(self.judged, len(writes)):
            self.judge_write(number)
        self.judged = len(writes)
        return answer

    @invariant()
    def every_state_agrees_with_the_target(self):
        written = {call.action_id for call in self.shop.writes}
        for action in self.loop.run(self.world.gateway.actions(ADMIN, limit=200)).items:
            self.seen[action.code or action.state] += 1
            if action.state != "unknown":
                assert (action.id in written) == (action.state in ("completed", "executed"))


def walk(machine, openings, database, request, monkeypatch, examples):
    """Walk on from each opening, each time on a new database. Returns what was seen."""
    seen = Counter()

    def begin(opening):
        if database == "postgresql":
            url = request.getfixturevalue("postgres").new_schema()
            monkeypatch.setenv("DRAFTGATE_DATABASE_URL", url)
        return machine(opening, seen)

    for number, opening in enumerate(openings):
        run_state_machine_as_test(
            seed(number)(lambda opening=opening: begin(opening)),
            settings=settings(max_examples=examples, stateful_step_count=30),
        )
    return (+seen).keys()
