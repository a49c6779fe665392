"""What is shown of an action: one model for the inbox, a chat, a mail and a terminal."""

from draftgate.sheet.drift import after_last, drift_of
from draftgate.sheet.essentials import brief, shown_as_changes
from draftgate.sheet.lines import Line, Section
from draftgate.sheet.parameters import Parameter, glimpse, parameters, short_first

__all__ = [
    "Line",
    "Parameter",
    "Section",
    "after_last",
    "brief",
    "drift_of",
    "glimpse",
    "parameters",
    "short_first",
    "shown_as_changes",
]
