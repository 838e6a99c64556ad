"""`infomlp serve`, or `python jobs/serve.py`."""

from typing import Annotated

from typer import Option

from infomlp import pipeline
from infomlp.jobs.command import ModelFile, run


def serve(
    model: ModelFile,
    store: Annotated[
        str | None, Option(help="The model's store. Requests may then name its nodes, alone or in edges.")
    ] = None,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any that is free.")] = 8000,
    token_file: Annotated[
        str | None, Option(help="A file with the token that requests must carry. Default: that of INFOMLP_TOKEN.")
    ] = None,
    memory: Annotated[
        str | None, Option(help="The budget for holding the store's neighbours, like 4GiB. Default: 60% of the memory.")
    ] = None,
) -> None:
    """Answer requests over HTTP, and take up each new version of the model or the store."""
    pipeline.serve(model, store, host=host, port=port, token_file=token_file, memory=memory)


if __name__ == "__main__":
    run(serve)
