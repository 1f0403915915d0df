"""The table that ``summary()`` returns."""

import html
import unicodedata
from typing import Any

_ROWS_SHOWN = 30


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value) if str(value).isprintable() else repr(value)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


class Summary(dict):
    """A dict of equally long lists that prints as a table. Data frames take it as it is."""

    def _shown(self) -> tuple[list[list[str]], str]:
        rows = list(zip(*self.values(), strict=True))
        hidden = len(rows) - _ROWS_SHOWN
        cells = [list(self), *([_cell(value) for value in row] for row in rows[:_ROWS_SHOWN])]
        return cells, f"... and {hidden} more" if hidden > 0 else ""

    def __repr__(self) -> str:
        cells, footer = self._shown()
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join(
                text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)
            ).rstrip()
            for row in cells
        ]
        return "\n".join([*lines, footer]).rstrip()

    def _repr_html_(self) -> str:
        cells, footer = self._shown()
        rows = (
            "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in row) + "</tr>"
            for row, tag in zip(cells, ["th"] + ["td"] * len(cells), strict=False)
        )
        # The classes keep notebooks from reading a $ in a name as the start of a formula.
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>{footer}'
