"""Every example in the manual runs, as do the last release's, and every link leads somewhere.

`release_examples` holds the code blocks of that release's pages and notebooks.
"""

import inspect
import re
import shlex
import sys
import textwrap
import types
from pathlib import Path

import jax
import nbclient
import nbformat
import pytest

import jaxcb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "docs" / "notebooks").glob("*.ipynb"))
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [block for block in blocks if block[1] or block[0] in ("python", "console")]


def is_still_shown(page):
    """Whether today's page of that name has all its examples, in their order."""
    current = iter([x for today in PAGES if today.name == page.name for x in examples(today)])
    return all(block in current for block in examples(page))


RELEASED = sorted((ROOT / "tests" / "release_examples").glob("*.md"))
RUN = [*filter(examples, PAGES), *(page for page in RELEASED if not is_still_shown(page))]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning", "default::jaxcb.LogWarning")
@pytest.mark.parametrize("page", RUN, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for language, title, text in examples(page):
        if title:
            Path(title).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), vars(module))
        else:
            for line in re.findall(r"^(?:\$ )?jaxcb (.*)", text.replace("\\\n", " "), re.MULTILINE):
                code, _, errors = cli(*shlex.split(line, comments=True))
                assert code == 0, f"jaxcb {line}\n{errors}"
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


MODULES = [jaxcb, *filter(inspect.ismodule, (getattr(jaxcb, name) for name in jaxcb.__all__))]
SHOWN = {
    f"{name} in {module.__name__}": textwrap.dedent(code)
    for module in MODULES
    for name in module.__all__
    for code in re.findall(r"```python\n(.*?) *```", getattr(module, name).__doc__ or "", re.DOTALL)
}


def test_the_main_functions_have_examples():
    main = "simulate compare rollout expected_regret search train diagnose read_log LivePolicy"
    assert set(main.split()) <= {name.partition(" ")[0] for name in SHOWN}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHOWN)
def test_docstrings_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    module.jax, module.jaxcb = jax, jaxcb
    exec(SHOWN[name], vars(module))
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


def test_the_manual_stays_short():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in PAGES) < 22_000


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebooks_run_with_no_warning_and_draw(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbclient.execute(nbformat.read(path, as_version=4), cwd=str(tmp_path))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [each.text for each in outputs if "Warning" in each.get("text", "")] == []
    assert any("image/png" in each.get("data", {}) for each in outputs)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
        for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text(encoding="utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in [*PAGES[1:], *NOTEBOOKS]]
    assert [path for path in paths if path not in readme] == []
