"""The time and peak memory of `draftgate policy replay`, under a rule that allows less."""

import re

from bench import history, timing
from bench.contestants import Setting
from bench.parts import Bench
from bench.target import expect

_MOST_ALLOWED = history.MOST_ALLOWED - 10


def measure(bench: Bench) -> str:
    return timing.by_database(bench, f"With {bench.scaled(history.ACTIONS):,} actions", _figures)


async def _figures(bench: Bench, setting: Setting) -> timing.Figures:
    past = await history.make(setting, bench.scaled(history.ACTIONS))
    (changed := setting.folder / "changed.toml").write_text(history.config_allowing(_MOST_ALLOWED))
    output, cost = past.run("policy", "replay", str(changed))
    amounts = map(history.amount_of, range(len(past.ids)))
    differing = sum(_MOST_ALLOWED < amount <= history.MOST_ALLOWED for amount in amounts)
    expect(re.search(rf"\b{differing:,} .*would differ", output), f"Replay miscounted: {output}")
    return {"`policy replay`": cost}
