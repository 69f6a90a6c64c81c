"""Entering physical parameters."""

import numpy as np
import streamlit as st

from analysis import labels
from analysis.results import Results
from analysis.verdict import verdict
from twin.parameters import TABLE


def parameter_names(results: Results) -> list[str]:
    """The largest gaps come first."""
    return list(dict.fromkeys([*(gap.name for gap in verdict(results).gaps), *TABLE]))


def numbers(name: str, label: str, values: np.ndarray, key: str) -> np.ndarray:
    """One field for each part of a parameter, in the unit that the page shows. Legs keep what the user leaves alone."""
    (factor, unit), parts = labels.display_unit(name), labels.parts(name)
    chosen = np.resize(values, TABLE[name].size)
    for index, (column, part) in enumerate(zip(st.columns(len(parts)), parts, strict=True)):
        now = factor * {"Low": np.min, "High": np.max}.get(label, np.mean)(chosen[index::3])
        shown = float(f"{now:.4g}") if np.isfinite(now) else None
        text = ", ".join(filter(None, [label, part])) + (f" ({unit})" if unit else "")
        step = 10.0 ** np.floor(np.log10(abs(shown or 1)) - 1)
        entered = column.number_input(
            text, value=shown, step=float(step), format="%g", key=f"{key} {name} {label} {index} {shown}"
        )
        if entered is not None and entered != shown:
            chosen[index::3] = entered / factor
    return chosen
