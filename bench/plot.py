"""The contest as a bar chart in SVG, with one panel for each column and one scale for all."""

from statistics import median

from bench.report import Rates

_WIDTH, _LABELS, _LONGEST, _ROW = 720, 200, 460, 20  # pixels
_OURS, _THEIRS = "#1f6feb", "#9aa4af"


def bars(rates: Rates) -> str:
    most = max(median(runs) for row in rates.values() for runs in row.values())
    shapes, top = ['<text x="10" y="22">Approval cycles a second. Longer is better.</text>'], 30
    for column in next(iter(rates.values())):
        top += _ROW
        shapes.append(f'<text x="10" y="{top}" font-weight="bold">{column}</text>')
        for contestant, row in rates.items():
            rate, top = median(row[column]), top + _ROW
            length, colour = _LONGEST * rate / most, _THEIRS if contestant.is_peer else _OURS
            shapes += [
                f'<text x="{_LABELS - 8}" y="{top}" text-anchor="end">{contestant.title}</text>',
                f'<rect x="{_LABELS}" y="{top - 12}" width="{length:.0f}" height="15" '
                f'fill="{colour}"/>',
                f'<text x="{_LABELS + length + 6:.0f}" y="{top}">{rate:,.0f}</text>',
            ]
        top += _ROW // 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{top}" '
            'font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
