"""The W3C `traceparent`: all of a trace's context that draftgate sends, reads or stores.

`tracestate` and `baggage` are free text, and so are left behind.
"""

import sys

HEADER = "traceparent"


def current() -> str | None:
    """Of the active span. A program that has not imported OpenTelemetry has none."""
    find = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if find is None or not (span := find().get_span_context()).is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
