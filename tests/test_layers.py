import ast
import graphlib

import pytest
from support import ROOT

MAY_IMPORT = {
    "equations": set(),
    "prompts": set(),
    "tools": {"equations"},
    "agent": {"equations", "prompts", "tools"},
    "graphs": {"equations", "prompts", "tools", "agent"},
    "api": {"equations", "prompts", "tools", "agent", "graphs"},
    "studies": {"equations", "prompts", "tools", "agent", "graphs", "api"},
}


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, layer, *_ = f"{prefix}{alias.name}.".split(".")
                if package == "eqsmith":
                    yield layer if layer in MAY_IMPORT else "api"


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    files = list((ROOT / layer).rglob("*.py"))
    assert files
    for path in files:
        assert set(imported_layers(path)) <= {layer, *MAY_IMPORT[layer]}, path


def module_of(path):
    parts = [part for part in path.relative_to(ROOT).with_suffix("").parts if part != "__init__"]
    return ".".join(["eqsmith", *(parts[1:] if parts[0] == "api" else parts)])


def test_no_files_import_each_other_in_a_circle():
    files = {module_of(p): p for layer in MAY_IMPORT for p in (ROOT / layer).rglob("*.py")}
    needs = {module: set() for module in files}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                source = getattr(node, "module", alias.name)
                needs[module].add(whole if (whole := f"{source}.{alias.name}") in files else source)
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > len(files)
