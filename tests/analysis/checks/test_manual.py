import re
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_manual_lists_every_code():
    source = "".join(
        path.read_text() for name in ("analysis", "twin", "recorder") for path in ROOT.glob(f"{name}/**/*.py")
    )
    codes = set(re.findall(r'(?:\bcode=|add_event\(|\bEvent\([^"\n]*, )"(\w+)"', source)) - {"marker"}
    codes |= {
        code
        for fixes in re.findall(r"_FIXES = \{(.*?)\n\}", source, re.DOTALL)
        for code in re.findall(r'"(\w+)":', fixes)
    }
    assert len(codes) > 40
    assert codes <= set(re.findall(r"`(\w+)`", (ROOT / "docs/findings.md").read_text()))
