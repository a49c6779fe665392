"""`[audit]` in `draftgate.toml`."""

from typing import Self

from pydantic import Field, model_validator

from draftgate.config.sections import Section
from draftgate.core.durations import Duration, parse_duration


class Audit(Section):
    seal_every: Duration = parse_duration("250ms")
    """How often committed events join the signed log."""
    send_every: Duration = parse_duration("1m")
    """How often a new checkpoint goes to `checkpoint_file` and `checkpoint_url`."""
    checkpoint_file: str | None = Field(default=None, min_length=1)
    """A file to append checkpoints to, relative to the config's folder."""
    checkpoint_url: str | None = Field(default=None, min_length=1, repr=False)
    """A webhook to send checkpoints to, in which `${NAME}` is filled in."""
    checkpoint_secret: str | None = Field(default=None, min_length=1, repr=False)
    """The `whsec_` secret that signs them, usually as `${NAME}`."""
    erase_after: Duration | None = None
    """How long a finished action keeps its content, by default for good."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if (self.checkpoint_url is None) != (self.checkpoint_secret is None):
            raise ValueError("give both checkpoint_url and checkpoint_secret, or neither")
        if "${" in (self.checkpoint_file or ""):
            raise ValueError("${NAME} is filled in only in credentials. Write checkpoint_file out")
        return self
