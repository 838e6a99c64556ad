"""Time infomlp and its peers in turn, and print the ratios. Run it on an idle machine."""

import argparse
import os
import sys
import warnings
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import offline

offline.apply()
# A forced, older OpenBLAS kernel would slow NumPy for every contender that uses it.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)


def main():
    from speed import answering, diffusion, gpu, growth, headline, interfaces, reading, scale, streaming, updating, wide

    functions = (
        *(headline.headline, diffusion.hop, diffusion.whole, diffusion.on_ray, interfaces.interfaces),
        *(reading.reading, reading.loader, reading.lookup, streaming.streaming),
        *(answering.one_node, answering.http),
        *(wide.titles, wide.million),
        *(scale.tables, updating.update, growth.growth, scale.memory, gpu.gpu),
    )
    parts = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["headline"], help=f"{', '.join(parts)}. Default: headline")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", "--graphs", nargs="+", help="A part's graphs, or headline's groups, such as predict.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        parts[part](arguments.repeats, arguments.only)


if __name__ == "__main__":
    main()
