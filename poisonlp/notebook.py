"""How results show in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape


def html_table(title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """A captioned table. Every value is escaped, since labels are the user's text."""
    lines = [_line("th", header)] if header else []
    lines += [_line("td", row) for row in rows]
    # Notebooks would otherwise typeset whatever stands between two dollar signs.
    opening = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<caption>{escape(title)}</caption>{''.join(lines)}</table>"


def _line(tag: str, values: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(_shown(value))}</{tag}>" for value in values) + "</tr>"


def _shown(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)
