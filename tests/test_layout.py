"""Imports run one way: down the layers, never sideways, and in no cycle."""

import ast
import graphlib

from tests.helpers import ROOT

# From the top. Parts that share a layer may not import each other.
LAYERS = [
    {"cli"},
    {"reproduce"},
    {"main"},
    {"video.experiment"},
    {"training", "video"},
    {"viz"},
    {"evaluation"},
    {"inference", "tfds_builders"},
    {"datasets", "models"},
    {"kernels", "data"},
    {"outputs", "losses"},
    {"orientation", "errors", "compilation", "memory", "streams"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in [*ROOT.glob("doob_jax/**/*.py"), *ROOT.glob("tfds_builders/*.py")]
}


def part_of(module):
    name = module.removeprefix("doob_jax.")
    if name == "doob_jax":  # it holds `load`
        return "inference"
    return "video.experiment" if name.startswith("video.experiment") else name.split(".")[0]


def imports_of(module):
    """Yields the project's modules that one imports anywhere, but for its `__main__` block."""
    tree = ast.parse(MODULES[module].read_text(encoding="utf-8"))
    tree.body = [
        node
        for node in tree.body
        if "__main__" not in ast.unparse(getattr(node, "test", ast.Pass()))
    ]
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            parent = getattr(node, "module", None)
            name = f"{parent}.{alias.name}" if parent else alias.name
            yield from [each for each in (name, parent) if each in MODULES][:1]


def test_imports_run_down_the_layers():
    assert len(MODULES) > 100
    upward = [
        (module, imported)
        for module in MODULES
        for imported in imports_of(module)
        if part_of(imported) != part_of(module) and RANK[part_of(imported)] <= RANK[part_of(module)]
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_cycle():
    graph = {module: set(imports_of(module)) for module in MODULES}
    assert len([*graphlib.TopologicalSorter(graph).static_order()]) == len(MODULES)


def test_models_reach_the_kernels_through_their_one_switch():
    reached = {
        name for module in MODULES if part_of(module) != "kernels" for name in imports_of(module)
    }
    assert {name for name in reached if part_of(name) == "kernels"} == {"doob_jax.kernels"}
