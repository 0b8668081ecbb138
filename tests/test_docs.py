"""Every Python block of the README and the manual runs, in order within its page."""

import re
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    if BLOCK.search(page.read_text())
]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.stem)
def test_the_page_runs(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(BLOCK.findall(page.read_text())), {"__name__": "__main__"})
    pyplot.close("all")
