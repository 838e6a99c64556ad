"""What every process of `forking` starts with. Ray is left out, since it reads its settings as it is imported."""

from importlib import import_module

# The package comes first, since it sets up torch's threads.
for name in ("jobs.cli", "pipeline.commands.demo", "pipeline.commands.evaluate", "pipeline.commands.update"):
    import_module(f"infomlp.{name}")
for name in ("pandas", "pydantic.main", "scipy.optimize", "scipy.sparse.linalg"):
    import_module(name)
