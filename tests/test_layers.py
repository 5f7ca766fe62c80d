import ast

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
