"""Imports run downwards, between folders and inside them, and a class has a name to itself."""

import ast
import graphlib
from collections import Counter, defaultdict

import pytest
from helpers import ROOT

# For each folder with folders in it, its parts from the bottom to the top.
LAYERS = {
    "": """allocators errors options ingest_options kernels storage engine text reading
        corpus_store formulas topics evidence evaluate fitting report api sklearn cli __main__""",
    "evidence": "weighed copies residuals edges contrast effects",
    "formulas": "pieces formula poisson fixed lookup",
    "fitting": "solver common poisson fixed jobs",
}
# Neither family of models may depend on the other.
FAMILIES = {"poisson", "fixed"}
FORBIDDEN = {"kernels": {"dask", "zarr", "scipy", "xarray"}, "engine": {"zarr", "numba", "xarray"}}

TREES = {
    path.relative_to(ROOT / "dask_apm").with_suffix("").parts: ast.parse(path.read_text("utf-8"))
    for path in (ROOT / "dask_apm").rglob("*.py")
}


def imported_names(module):
    """Also those inside functions, and those for type checking alone."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from ((*node.module.split("."), alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)


def imported_modules(module):
    for package, *inside in imported_names(module):
        name, parent = tuple(inside), tuple(inside[:-1])
        if package == "dask_apm":
            candidates = name, (*name, "__init__"), parent, (*parent, "__init__")
            yield next(candidate for candidate in candidates if candidate in TREES)


@pytest.fixture(scope="module")
def graphs():
    """For each folder, which of its files and folders import which."""
    graphs = defaultdict(lambda: defaultdict(set))
    for module in TREES:
        # The package's own `__init__` only holds the version, and finds public names lazily.
        for other in set(imported_modules(module)) - {("__init__",)}:
            if module != ("__init__",):
                depth = next(n for n, part in enumerate(module) if part != other[n])
                graphs["/".join(module[:depth])][module[depth]].add(other[depth])
    return graphs


def test_no_folder_has_a_cycle(graphs):
    assert {"", "api", "engine", "corpus_store", "fitting/fixed"} <= set(graphs)
    for folder, graph in graphs.items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            pytest.fail(f"dask_apm/{folder} has the cycle {error.args[1]}")


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_run_downwards(graphs, folder):
    order = LAYERS[folder].split()
    parts = {path.stem for path in (ROOT / "dask_apm" / folder).glob("*.py")}
    parts |= {path.parent.name for path in (ROOT / "dask_apm" / folder).glob("*/__init__.py")}
    assert parts == {*order, "__init__"}
    for part, imported in graphs[folder].items():
        assert imported <= set(order[: order.index(part)]), part
        assert not (part in FAMILIES and imported & FAMILIES), part


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_a_layer_does_without_some_libraries(layer):
    used = {name[0] for module in TREES if module[0] == layer for name in imported_names(module)}
    assert "numpy" in used
    assert not used & FORBIDDEN[layer]


def test_no_two_classes_have_the_same_name():
    nodes = (node for tree in TREES.values() for node in tree.body)
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1] == []
