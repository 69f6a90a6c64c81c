"""What the analysis has to tell the user."""

from typing import Literal

from pydantic import BaseModel

Severity = Literal["fault", "warning", "info"]


class Finding(BaseModel, frozen=True):
    code: str
    severity: Severity
    """`fault`: a bug in the deployment or a broken robot, which no range mends. `warning`: a gap. `info`: the rest."""
    message: str
    """Which term or joint, when, and the evidence."""
    fix: str = ""
    time: float | None = None
    blocks_fit: bool = False
    """The fault makes a fit of the physics meaningless."""
