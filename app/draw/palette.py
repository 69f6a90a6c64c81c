"""The same colours everywhere. They are mid-tones, which read on light and on dark; `style.css` has them too."""

from typing import NamedTuple

ESTIMATED, MEASURED, TWIN, OTHER = "#ee8434", "#3584e4", "#1fae8b", "#a06cd5"
NEUTRAL, FAULT = "#8b93a1", "#e0504d"


class Pen(NamedTuple):
    name: str
    colour: str
    dash: str = "solid"
    width: float = 1.4
    hidden: bool = False
    """Until the user clicks its name in the legend."""


PENS = {
    "estimated": Pen("Estimated", ESTIMATED),
    "measured": Pen("Measured", MEASURED, width=1.6),
    "twin_as_fitted": Pen("Twin as fitted", TWIN, width=1.25),
    "twin_as_trained": Pen("Twin as trained", TWIN, "2px,3px", 1.1),
}
"""By the name of the table that they draw."""


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def faded(colour: str, opacity: float) -> str:
    return f"rgba{(*rgb(colour), opacity)}"
