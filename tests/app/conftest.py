import shutil

import pytest

from analysis.results import load_results


@pytest.fixture
def edited(demo_results, tmp_path):
    """Copies the demo's results, with some fields of the summary replaced."""

    def copy(folder=tmp_path / "edited", **fields):
        shutil.copytree(demo_results.folder, folder)
        (folder / "summary.json").write_text(demo_results.summary.model_copy(update=fields).model_dump_json())
        return load_results(folder)

    return copy
