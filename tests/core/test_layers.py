"""The package's layers, and what importing it costs."""

import ast
import subprocess
import sys
from pathlib import Path

import networkx

import jaxcb

PACKAGE = Path(jaxcb.__file__).parent
LAYERS = [
    {"_core", "__version__"},
    {"_blocks", "_logs", "causal"},
    {"_backends"},
    {"environments", "policies"},
    {"_engine", "_tables"},
    {"_gradients"},
    {"_live", "adversary", "bounds", "diagnosis", "testing", "training"},
    {"_paper", "plots", "sweeps"},
    {"benchmark"},
    {"cli", "__main__", "__init__"},
]
LEVEL = {name: level for level, layer in enumerate(LAYERS) for name in layer}


def imports():
    """Each import statement, as (the importing part of the package, the module's full name)."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[1], alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = list(parts[: -node.level]) if node.level else []
                base += node.module.split(".") if node.module else []
                yield from ((parts[1], [*base, alias.name]) for alias in node.names)


def test_no_layer_imports_from_a_later_one():
    edges = {(part, module[1]) for part, module in imports() if module[0] == "jaxcb"}
    assert len(edges) > 20
    assert {edge for edge in edges if LEVEL[edge[1]] > LEVEL[edge[0]]} == set()
    assert not edges & {("policies", "environments"), ("environments", "policies")}


def test_no_modules_import_each_other_in_a_circle():
    graph = networkx.DiGraph()
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        tree = ast.parse(path.read_text(encoding="utf-8"))
        # Imports inside functions count too, and only those for annotations do not.
        tree.body = [x for x in tree.body if "TYPE_CHECKING" not in ast.dump(getattr(x, "test", x))]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = (*parts[: -node.level], *filter(None, (node.module or "").split(".")))
                for alias in node.names:
                    module = PACKAGE.parent.joinpath(*base, alias.name).with_suffix(".py")
                    target = (*base, alias.name) if module.exists() else base
                    graph.add_edge(parts[:-1] if parts[-1] == "__init__" else parts, target)
    assert len(graph) > 250
    assert [
        group for group in networkx.strongly_connected_components(graph) if len(group) > 1
    ] == []


def test_optax_and_matplotlib_stay_with_their_users():
    def users(library):
        return {part for part, module in imports() if module[0] == library}

    assert users("optax") == {"_core", "adversary", "training"}
    assert users("matplotlib") == {"plots"}


def test_importing_is_light_and_changes_nothing():
    script = """
import sys
import jaxcb, jaxcb.cli
assert not {"jax", "numpy"} & set(sys.modules)
import jax
settings = dict(jax.config.values)
jaxcb.simulate, jaxcb.make_policy("hac-ucb"), jaxcb.make_environment("paper-worst-case")
assert not {"matplotlib", "optax", "pandas", "networkx"} & set(sys.modules)
assert all(jax.config.values[name] == value for name, value in settings.items())
assert not jax._src.xla_bridge.backends_are_initialized()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
