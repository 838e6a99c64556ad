"""Imports run one way, wherever in a file they stand."""

import ast
from graphlib import TopologicalSorter

from helpers import ROOT

# Each may import those after it.
LAYERS = [
    "jobs",
    "pipeline",  # its __init__, which has the public names
    "pipeline.commands",
    "pipeline.serving",
    "pipeline.gpcanet",
    "pipeline.reporting",
    "pipeline.training",
    "pipeline.models",
    "pipeline.updating",
    "pipeline.preprocessing",
    "pipeline.neighbours",
    "pipeline.entropy",
    "pipeline.diffusion",
    "pipeline.graph",
    "pipeline.sources",
    "pipeline.nodes",
    "pipeline.runtime",
    "pipeline.keywords",
    "pipeline.results",
    "pipeline.options",
    "storage",
]
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for folder in ("jobs", "pipeline", "storage")
    for file in (ROOT / folder).rglob("*.py")
}


def imports_of(file):
    package = file.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = ".".join([*base, *filter(None, [node.module])]).removeprefix("infomlp").lstrip(".")
            for name in node.names:
                submodule = f"{module}.{name.name}".lstrip(".")
                yield submodule if submodule in FILES else module
        elif isinstance(node, ast.Import):
            yield from (name.name.removeprefix("infomlp.") for name in node.names)


IMPORTS = {module: set(imports_of(file)) & FILES.keys() for module, file in FILES.items()}


def layer(module):
    parts = module.split(".")
    return LAYERS.index(".".join(parts[:2]) if parts[0] == "pipeline" else parts[0])


def test_no_module_imports_from_a_layer_above():
    assert "storage.store" in IMPORTS["pipeline.commands.info"]
    assert [(module, used) for module in IMPORTS for used in IMPORTS[module] if layer(used) < layer(module)] == []


def test_there_is_no_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_the_pipeline_has_few_loose_modules():
    assert len(list((ROOT / "pipeline").glob("*.py"))) <= 5
