"""Where the files that run in the browser lie."""

from importlib.resources import files
from pathlib import Path

WEB = Path(__file__).parent / "web"
PLOTLY_JS = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
