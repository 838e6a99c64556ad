"""`infomlp predict`, or `python jobs/predict.py`."""

from typing import Annotated, Unpack

from typer import Option

from infomlp import pipeline
from infomlp.jobs import text
from infomlp.jobs.command import Input, ModelFile, Overwrite, StoreOfEdges, command, run
from infomlp.pipeline.keywords import PredictOptions
from infomlp.pipeline.results import PredictionResult


@command(show=text.written)
def predict(
    model: ModelFile,
    input: Input,
    out: Annotated[str, Option(help="A .parquet or .csv file.")],
    store: StoreOfEdges = None,
    unlabelled: Annotated[
        bool,
        Option("--unlabelled", help="Of a store, only the nodes with no label. It uses every edge and known label."),
    ] = False,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    embeddings: Annotated[bool, Option("--embeddings", help="Add the embeddings Z.")] = False,
    overwrite: Overwrite = False,
    **options: Unpack[PredictOptions],
) -> PredictionResult:
    """Classify nodes from their features, and with a hybrid model from their edges too."""
    return pipeline.predict(
        model,
        input,
        out,
        store=store,
        unlabelled=unlabelled,
        probabilities=probabilities,
        embeddings=embeddings,
        overwrite=overwrite,
        **options,
    )


if __name__ == "__main__":
    run(predict)
