"""`draftgate hook`: putting Claude Code's own tools behind the gateway. `running` is `hook run`."""
