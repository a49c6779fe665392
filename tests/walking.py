"""A random walk over the real gateway, judged after every request."""

import asyncio
from collections import Counter
from contextlib import closing, suppress
from functools import partial

from hypothesis import seed, settings
from hypothesis.stateful import RuleBasedStateMachine, invariant, run_state_machine_as_test
from world import ADMIN, RULES, World

from draftgate.errors import Problem
from draftgate.store import schema
from draftgate.store.batch import NO_TENANT
from draftgate.store.database import Database


class _World(World):
    """It starts with these rules, which saves a restart."""

    def __init__(self, folder, config):
        super().__init__(folder)
        self.restart = partial(self.restart, config)


class Walk(RuleBasedStateMachine):
    def __init__(self, opening, seen, folder, config=RULES):
        super().__init__()
        self.opening, self.seen = opening, seen
        self.loop = asyncio.Runner()
        self.world = self.loop.run(_World(folder, config).__aenter__())
        self.shop = self.world.shop
        self.judged = 0

    def teardown(self):
        self.loop.run(self.world.__aexit__())
        self.loop.close()
        # The next walk takes the same tables, for emptying them is quicker than making them.
        with closing(Database(self.world.gateway.config)) as database:
            database.run(_delete_all, turn=[NO_TENANT])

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


def walk(machine, openings, folder, examples):
    """Walk on from each opening, each time on an empty database. Returns what was seen."""
    seen = Counter()
    for number, opening in enumerate(openings):
        run_state_machine_as_test(
            seed(number)(lambda opening=opening: machine(opening, seen, folder)),
            settings=settings(max_examples=examples, stateful_step_count=30),
        )
    return (+seen).keys()


def _delete_all(connection):
    for table in schema.metadata.tables.values():
        connection.execute(table.delete())
