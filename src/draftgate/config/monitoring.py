"""`[monitoring]` in `draftgate.toml`."""

from typing import Literal

from pydantic import Field

from draftgate.config.sections import Section


class Monitoring(Section):
    log_format: Literal["text", "json"] = "text"
    """Whether the log is lines for people, or a JSON object to a line."""
    log_level: Literal["debug", "info", "warning"] = "info"
    """The least grave messages that are logged."""
    metrics_token: str | None = Field(default=None, min_length=1, repr=False)
    """Turns on `/metrics` for whoever sends this token, usually given as `${NAME}`."""
    otlp_endpoint: str | None = Field(default=None, min_length=1, repr=False)
    """A collector to send spans to by OTLP over HTTP, which needs the `otel` extra."""
