"""The `infomlp` command."""

from infomlp.jobs.add import add
from infomlp.jobs.command import run
from infomlp.jobs.compare import compare
from infomlp.jobs.demo import demo
from infomlp.jobs.evaluate import evaluate
from infomlp.jobs.export import export
from infomlp.jobs.info import info
from infomlp.jobs.predict import predict
from infomlp.jobs.preprocess import preprocess
from infomlp.jobs.prune import prune
from infomlp.jobs.report import report
from infomlp.jobs.restore import restore
from infomlp.jobs.serve import serve
from infomlp.jobs.train import train
from infomlp.jobs.tune import tune
from infomlp.jobs.update import update

COMMANDS = (
    demo,
    preprocess,
    update,
    train,
    predict,
    serve,
    evaluate,
    info,
    add,
    restore,
    prune,
    export,
    tune,
    compare,
    report,
)


def main() -> None:
    run(*COMMANDS)


if __name__ == "__main__":
    main()
