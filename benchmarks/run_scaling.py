"""How `preprocess` would scale over one-core machines, by replaying traces of real runs. Run it on an idle machine."""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import offline

offline.apply()


def main():
    import graphs
    from scaling.runs import check, simulate

    parts = {function.__name__: function for function in (simulate, check)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--graph", default="papers-tenth", choices=graphs.GENERATED)
    parser.add_argument("--machines", type=int, nargs="+", default=[1, 8, 16])
    parser.add_argument("--memory", default="8GiB", help="of each machine")
    parser.add_argument("--gigabits", type=float, default=10, help="a second, on each machine's link")
    arguments = parser.parse_args()
    graphs.WORK.mkdir(exist_ok=True)
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
