"""What people read: the report in a browser, the notebooks, and the docs' examples."""

import re
import shutil

import pytest
from support import ROOT, TINY_MODEL, Server, rough, varied

import eqsmith
from eqsmith.graphs.drawing import picture


def test_the_docs_picture_is_the_compiled_graph(server):
    with eqsmith.prepare(rough(), "y", model=server.url, method="deliberate") as session:
        edges = session.graph.compile().get_graph().edges
    drawn = picture(sorted((edge.source, edge.target, edge.conditional) for edge in edges))
    assert drawn == (ROOT / "docs/graph.svg").read_text()


@pytest.mark.slow
def test_the_report_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    markup, data = "</script><img src=x onerror=document.title='run'>", rough()
    data[markup] = data["x"] ** 2
    with Server(lambda body: markup + varied(body)) as server:
        run = eqsmith.discover(data, "y", model=server.url, method="deliberate", max_samples=12)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(run.report(tmp_path / "report.html").as_uri())
        page.select_option("#node", "propose")
        assert page.locator("#timeline details").count() == 3
        page.locator("#timeline summary").first.click()
        page.wait_for_selector("#timeline pre")
        shown = page.inner_text("#timeline")
        assert run.trace.calls[0].prompt[1]["content"] in shown and markup in shown
        page.fill("#search", "no such words")
        assert page.locator("#timeline details").count() == 0
        assert (
            page.title() == "eqsmith: y"
            and len([url for url in requests if not url.startswith("data:")]) == 1
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("EQSMITH_MODEL", TINY_MODEL)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "notebooks").mkdir()
    notebook = nbformat.read(path, 4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=tmp_path / "notebooks", timeout=600)


PAGES = [
    path
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if "```python" in path.read_text()
]


@pytest.mark.slow
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_a_pages_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.setenv("EQSMITH_MODEL", TINY_MODEL)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for block in re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL):
        exec(block, scope)
    assert "eqsmith" in scope
