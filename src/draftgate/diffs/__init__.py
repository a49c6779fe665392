"""What a change does to a text, for the inbox and the terminal alike. It does no I/O."""

from draftgate.diffs.lines import Piece
from draftgate.diffs.texts import Diff, Row, diff_changes, first_changed_line, repeated_texts

__all__ = ["Diff", "Piece", "Row", "diff_changes", "first_changed_line", "repeated_texts"]
