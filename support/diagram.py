"""The state diagram of ARCHITECTURE.md. `python -m support.diagram` prints it."""

from collections import defaultdict

from draftgate.core import reconciling, reports
from draftgate.core.transitions import TABLE
from draftgate.states import OPEN, State

# These lead from nearly every state, and would hide the rest.
_LEFT_OUT = (reports.contradict, reconciling.distrust)


def mermaid() -> str:
    commands: dict[tuple[State, State], list[str]] = defaultdict(list)
    for (source, command), (step, targets) in TABLE.items():
        for target in () if step in _LEFT_OUT else sorted(targets):
            commands[source, target].append(command.__name__)
    lines = ["stateDiagram-v2", f"[*] --> {State.PENDING}"]
    lines += (f"{old} --> {new}: {', '.join(names)}" for (old, new), names in commands.items())
    lines += (f"{state} --> {State.EXPIRED}: the clock" for state in OPEN)
    return "\n    ".join(lines) + "\n"


if __name__ == "__main__":
    print(mermaid(), end="")
