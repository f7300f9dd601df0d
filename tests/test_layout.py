"""Imports run one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"orientation", "errors", "compilation"},
    {"models", "data", "losses"},
    {"inference", "evaluation", "tfds_builders", "load"},
    {"training", "video", "viz"},
    {"cli", "main", "reproduce"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name
                if name.startswith(("doob_jax.", "tfds_builders")):
                    yield name.removeprefix("doob_jax.").split(".")[0]


def test_no_module_imports_from_a_higher_layer():
    paths = [*ROOT.glob("doob_jax/**/*.py"), *ROOT.glob("tfds_builders/*.py")]
    assert len(paths) > 50
    for path in paths:
        own = path.relative_to(ROOT).as_posix().removeprefix("doob_jax/").split("/")[0]
        rank = RANK["load" if own == "__init__.py" else own.removesuffix(".py")]
        assert [name for name in imported_packages(path) if RANK[name] > rank] == [], path
