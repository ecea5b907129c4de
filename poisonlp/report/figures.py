"""Figures that leave matplotlib's global state alone."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from poisonlp.errors import require_choice
from poisonlp.files import PathLike, atomic_write, check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    # Imported late, since most commands draw nothing.
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def literal(label: str, most: int = 60) -> str:
    """A user's label, shortened, never read as mathematics, with what the font lacks spelt out."""
    from matplotlib.font_manager import FontProperties, findfont, get_font

    font = get_font(findfont(FontProperties()))
    label = label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}"
    drawn = (c if c.isprintable() and font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in label)
    return "".join(drawn).replace("$", r"\$")


def check_figure_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before long work, a plot that could not be saved."""
    require_choice(f"{path}: a plot's ending", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))
    check_output(path, inputs)


def save_figure(figure: "Figure", path: PathLike) -> None:
    check_figure_path(path)
    with atomic_write(path) as draft:
        figure.savefig(draft, dpi=130)
