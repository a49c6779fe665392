"""`[audit]` in `draftgate.toml`."""

from draftgate.config.sections import Section
from draftgate.core.durations import Duration, parse_duration


class Audit(Section):
    seal_every: Duration = parse_duration("250ms")
