"""Rules of style that ruff has no check for."""

import ast

import grimp
from helpers import ROOT


def test_no_assignment_inside_an_expression_and_no_nested_conditional():
    found = []
    for path in ROOT.glob("vqa_cl/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            branches = (node.body, node.orelse) if isinstance(node, ast.IfExp) else ()
            if isinstance(node, ast.NamedExpr) or any(isinstance(b, ast.IfExp) for b in branches):
                found.append(f"{path}:{node.lineno}")
    assert not found


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("vqa_cl", cache_dir=None)
    in_circles = [
        module
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module)
        if graph.chain_exists(imported, module)
    ]
    assert len(graph.modules) > 100 and not in_circles
