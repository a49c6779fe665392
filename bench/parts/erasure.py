"""What retention, reconciling the books and erasing cost. The verify step answers at once."""

from datetime import timedelta

from bench import history, site, timing
from bench.contestants import Setting
from bench.parts import Bench
from bench.target import expect
from draftgate import Gateway
from draftgate.core.people import DEFAULT_TENANT
from draftgate.gateway.books import Books

_LOOKS, _CHECKS_AT_ONCE = 100, 8


def measure(bench: Bench) -> str:
    return timing.by_database(bench, f"With {bench.scaled(history.ACTIONS):,} actions", _figures)


async def _figures(bench: Bench, setting: Setting) -> timing.Figures:
    past = await history.make(setting, bench.scaled(history.ACTIONS))
    async with Gateway(past.config) as gateway:
        look = await timing.typical(gateway.retain() for _ in range(_LOOKS))
        figures = {"Retention's look, with nothing to do": look}

        async with gateway.inspected() as catalog:
            books = Books(gateway.store, catalog, gateway.config.limits, _CHECKS_AT_ONCE)
            since = gateway.clock() - timedelta(days=30)
            with timing.timed(figures, "Reconciling all"):
                found = await books.reconcile(DEFAULT_TENANT, since, None, lambda checked: None)
        expect(dict(found) == {"shown": past.completed}, "Not every payment was found.")

        with timing.timed(figures, "Finding one scope"):
            plan = await gateway.erasure.plan("scope", ["customer:C-0"])
        expect(len(plan.erased) == 1, "A scope did not lead to its action.")
        with timing.timed(figures, "Planning to erase all"):
            plan = await gateway.erasure.plan("requester", [str(site.AGENT.acts_for)])
        with timing.timed(figures, "Erasing all"):
            done = await gateway.erasure.erase(plan)
        expect(len(done.erased) == len(past.ids), "Not every action was erased.")
        if not setting.postgresql_url:
            figures["The file"] = f"{setting.sqlite_file.stat().st_size / 1e6:.0f} MB"
            with timing.timed(figures, "Wiping the file"):
                await gateway.erasure.wipe()
    return figures
