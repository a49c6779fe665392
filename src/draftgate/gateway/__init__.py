"""The use cases, and the workers behind them.

- **The class.** `gateway` and `methods` have what a caller can ask. `lifecycle` joins the parts.
- **A call becomes an action.** `intake` checks it, `proposals` takes it through `drafting` and
  `judging`, and `candidates` gives it its terms. `amendments` replaces one.
- **An action changes** only through `applying`, in a transaction. With it go `grants`, `pauses`,
  `strikes` and `signatures`.
- **It runs.** `executor` claims it, within its tool's `slots`, and `performing` calls the tool.
  `reconciler` looks into an unknown outcome.
- **It is shown.** `presenting` makes each view. `listing`, `stories`, `tallies` and `notices`
  find what to show, and `waiters` hold an answer until there is news.
- **A node** is one of `nodes`, and runs `workers`. They send checkpoints to `sinks`.
- **An operator** reconciles the `books`, or is `erasing` actions and their `remnants`: both read by
  `scans`. `moving` and `restoring` a database begin with `vacating` it.
- **Slack** has `clicks`, and `slack_links` between accounts and people.
"""

from draftgate.gateway.gateway import Gateway

__all__ = ["Gateway"]
