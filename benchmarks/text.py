"""TF-IDF against a sentence-transformers model, on DBLP's paper titles. It needs the `text` extra."""

import tempfile

from graphs import DATA
from records import percent, print_table

from infomlp.pipeline import compare, preprocess

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def main():
    folder, rows = DATA / "dblp-text", []
    files = {
        "nodes": folder / "dblp_docs.txt",
        "edges": folder / "dblp_adjlist.txt",
        "labels": folder / "dblp_label.txt",
    }
    reading = {"text_lines": True, "adjacency_list": True, "no_header": "labels", "id_column": "0"}
    for name in (None, MODEL):
        with tempfile.TemporaryDirectory() as store:
            entropy = preprocess(out=store, text_model=name, **files, **reading)["entropy"][0]
            methods = compare(store, methods="mlp,infomlp", seeds=2)["methods"]
        rows.append([name or "TF-IDF", f"{entropy:.3f}", *(percent(row["scores"]) for row in methods.values())])
    print_table(["Features", "H at K = 0", "mlp", "infomlp"], rows)


if __name__ == "__main__":
    main()
