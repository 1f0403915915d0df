"""The examples and the manual's code run, and print what they promise."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("agg")

ROOT = Path(__file__).parents[1]
PROMISED = {
    "demo": r"worst radius.*with these 6: 0\.9",
    "embeddings": r"GTM: trustworthiness 0\.9",
    "gene_panel": r"validated: (0\.9|1\.0).*each fold: 0\.[345]",
    "interaction_scan": r"^markers \[ +70 2100\]",
    "mixed_table": r"feature.*\n(plan|calls) .*\n(plan|calls) ",
    "peaking": r"10000 rows a class: best with \d",
    "sparse_text": r"(butter, harbour, mast, oven.*){2}",
}


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
@pytest.mark.filterwarnings("ignore:The neighbour graph")
def test_examples(path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(path)])
    runpy.run_path(str(path))
    assert re.search(PROMISED[path.stem], capsys.readouterr().out, re.S)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.stem
)
def test_pages_run_and_their_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for code in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(code, {})
    for link, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", text):
        assert (page.parent / link).exists()
        if anchor:
            headings = re.findall(
                r"^#+ (.*)", (page.parent / link).read_text(encoding="utf-8"), re.M
            )
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
