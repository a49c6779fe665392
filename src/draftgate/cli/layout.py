"""Labelled values in a terminal. Nothing is rounded or cut.

Only labels start at the margin, so text from outside cannot pose as another field.
"""

from rich.cells import chop_cells
from rich.console import Console
from rich.style import Style

from draftgate.display import visible
from draftgate.sheet.lines import Fields, Line, Tone, sections

_MARGIN = 13
_STYLES: dict[Tone, Style] = {
    "heading": Style(bold=True),
    "alarm": Style(bold=True, color="yellow"),
    "removed": Style(color="red"),
    "added": Style(color="green"),
}


def print_fields(fields: Fields, *, digest: str | None = None, stderr: bool = False) -> None:
    console = Console(stderr=stderr)
    width = console.width - _MARGIN if console.is_terminal else None
    has_styles, has_color = console.color_system is not None, not console.no_color

    def styled(text: str, tone: Tone) -> str:
        if not (has_styles and (style := _STYLES.get(tone))):
            return text
        return (style if has_color else style.without_color).render(text)

    # Written directly, for Rich's own printing takes many seconds over a large file.
    for label, lines in sections(fields):
        margin = styled(label.ljust(_MARGIN), "heading")
        for line in lines:
            for row in _wrapped(line, width):
                console.file.write(f"{margin}{styled(row, line.tone)}\n")
                margin = " " * _MARGIN
    if digest:  # never wrapped, for it is to be copied
        print(styled("Digest ", "heading") + visible(digest), file=console.file)
    console.file.flush()


def _wrapped(line: Line, width: int | None) -> list[str]:
    """Left to the terminal, a long line would wrap to the margin."""
    if width is None:
        return [str(line)]
    first, *rest = chop_cells(line.text, max(width - len(line.wrapped_gutter), 10)) or [""]
    return [line.gutter + first, *(line.wrapped_gutter + piece for piece in rest)]
