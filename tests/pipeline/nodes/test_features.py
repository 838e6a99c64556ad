"""No column erases the others, and everyday columns get good encodings."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import QUICK, assert_close, by_id

from infomlp.pipeline import export, load_model, predict, preprocess, train
from infomlp.pipeline.sources.columns.words import all_words, words_of
from infomlp.storage import FeatureStore, InputError

RNG = np.random.default_rng(0)
NODES = 900
LABELS = np.arange(NODES) % 3
EDGES = pd.DataFrame({"src": np.arange(NODES), "dst": (np.arange(NODES) + 3 * RNG.integers(1, 50, NODES)) % NODES})


def make(folder, columns, **options):
    nodes = pd.DataFrame({"id": np.arange(NODES), **columns, "label": LABELS})
    summary = preprocess(out=folder / "s", nodes=nodes, edges=EDGES, overwrite=True, max_k=2, **options)
    return summary, by_id(folder / "s", "x"), nodes


def blocks(folder):
    return FeatureStore(folder / "s").manifest.transforms


def test_an_amount_beside_dummies_is_standardised_apart(tmp_path, caplog):
    caplog.set_level("INFO", "infomlp")
    dummies, income = np.eye(150)[LABELS + 3 * RNG.integers(50, size=NODES)], RNG.uniform(2e4, 9e4, NODES)
    _, x, _ = make(tmp_path, {"income": income, **{f"city{n}": column for n, column in enumerate(dummies.T)}})
    trained = FeatureStore(tmp_path / "s").to_numpy("x", "train")["node_id"]
    assert_close(x[:, 0], (income - income[trained].mean()) / income[trained].std())
    assert np.array_equal(x[:, 1:], dummies)
    assert "rows scaled to unit length; standardised instead: income" in caplog.text
    assert train(tmp_path / "s", tmp_path / "m", renormalise=True, epochs=40, learning_rate=0.01)["test"] > 0.9


def test_a_year_beside_text_leaves_the_choice_of_k_to_the_text(tmp_path):
    topics = 300 * LABELS[:, None] * (RNG.random((NODES, 12)) < 0.3) + RNG.integers(300, size=(NODES, 12))
    titles = [" ".join(f"w{word}" for word in row) for row in topics]
    alone, x_alone, _ = make(tmp_path, {"title": titles}, text="title")
    years = RNG.integers(1990, 2024, NODES) + 0.0
    beside, x, _ = make(tmp_path, {"year": years, "title": titles}, text="title")
    assert beside["probe"] == pytest.approx(alone["probe"], abs=0.02)
    assert np.array_equal(x[:, 1:], x_alone)
    assert x[:, 0].std() == pytest.approx(1, abs=0.05)


def test_a_heavy_tail_keeps_its_small_values_apart(tmp_path):
    views = np.floor(np.exp(2 + 4 * LABELS + RNG.normal(size=NODES) + 8 * (RNG.random(NODES) < 0.02)))
    _, x, _ = make(tmp_path, {"views": views})
    assert np.corrcoef(x[:, 0], np.log1p(views))[0, 1] > 0.99
    _, plain, _ = make(tmp_path, {"views": views}, scale="standard")
    assert np.corrcoef(plain[:, 0], views)[0, 1] == pytest.approx(1)


def test_a_wild_value_outside_training_is_cut_off(tmp_path):
    split = np.where(np.arange(NODES) < 800, "train", "test")
    _, x, _ = make(
        tmp_path, {"f": np.append(RNG.normal(size=NODES - 1), 1e12), "g": (split == "test") * 1e6, "split": split}
    )
    assert x[-1].tolist() == [10, 1]


def test_a_gap_takes_the_training_median_and_a_flag(tmp_path, caplog):
    values = np.where(RNG.random(NODES) < 0.2, np.nan, RNG.normal(5, 1, NODES))
    _, x, _ = make(tmp_path, {"f": values, "empty": np.full(NODES, np.nan)}, scale="none")
    trained = FeatureStore(tmp_path / "s").to_numpy("x", "train")["node_id"]
    assert_close(x, np.column_stack([np.nan_to_num(values, nan=np.nanmedian(values[trained])), np.isnan(values)]))
    assert "not used, being empty for every training node: empty" in caplog.text


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%SZ", None]
)
def test_a_date_becomes_its_time_and_its_place_in_the_year_week_and_day(tmp_path, form):
    moments = pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(1_000_000, size=NODES), unit="min")
    _, x, _ = make(tmp_path, {"seen": moments.strftime(form) if form else moments}, scale="none")
    assert_close(x[:, 0], (moments - pd.Timestamp(0)).total_seconds().to_numpy() / 86_400)
    turns = [
        (moments.day_of_year - 0.5) / 365.25,
        (moments.day_of_week - 3) / 7,
        (moments.hour + moments.minute / 60) / 24,
    ]
    waves = [wave(2 * np.pi * turn.to_numpy()) for turn in turns for wave in (np.sin, np.cos)]
    assert_close(x[:, 1:], np.column_stack(waves), 0.03)


def test_a_date_that_reads_two_ways_is_asked_about(tmp_path):
    days = {"seen": [f"{n % 12 + 1:02d}/{n % 5 + 1:02d}/2024" for n in range(NODES)]}
    with pytest.raises(InputError, match="the day or the month may come first"):
        make(tmp_path, days)
    _, x, _ = make(tmp_path, days, date_format="%d/%m/%Y", scale="none")
    assert x[1, 0] - x[0, 0] == 32


def test_rare_categories_share_a_feature_and_a_gap_has_its_own(tmp_path):
    shops = [None if n < 20 else f"once{n}" if n < 320 else f"chain{n % 4}" for n in range(NODES)]
    _, x, _ = make(tmp_path, {"shop": shops}, categorical="shop")
    assert blocks(tmp_path)[0]["vocabulary"] == ["", "chain0", "chain1", "chain2", "chain3"]
    assert x.argmax(1).tolist() == [0] * 20 + [5] * 300 + [1 + n % 4 for n in range(320, NODES)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Graph nets, a 2nd look", ["graph", "nets", "2nd", "look"]),
        ("पानी की किताब", ["पानी", "की", "किताब"]),
        ("தமிழ் மொழி", ["தமிழ்", "மொழி"]),
        ("كِتَاب جديد", ["كِتَاب", "جديد"]),
        ("東京都 tower", ["東", "京", "都", "東京", "京都", "tower"]),
        ("กินข้าว", ["กิ", "น", "ข้", "า", "ว", "กิน", "นข้", "ข้า", "าว"]),
        ("물 한국어 🎉", ["물", "한국어", "🎉"]),
    ],
)
def test_every_script_has_words(text, words):
    assert words_of(text, 2) == words


@pytest.mark.parametrize("letters", ["aB_9 \t-.'\x00\x1f~", "aB é東-", " ."])
def test_a_whole_column_has_the_words_of_each_of_its_texts(letters):
    rng = np.random.default_rng(0)
    texts = ["".join(letters[at] for at in rng.integers(len(letters), size=rng.integers(9))) for _ in range(300)]
    found = all_words(pa.array(["skipped", *texts, None])[1:], 2)
    expected = [(row, word) for row, text in enumerate(texts) for word in words_of(text, 2)]
    assert sorted(zip(found.rows, (found.distinct[code] for code in found.codes))) == sorted(expected)
    assert found.rows_with_each() == Counter(word for _, word in set(expected))


def test_files_arrays_onnx_and_other_stores_agree_on_every_scaling(tmp_path):
    import onnxruntime

    dummies = {f"d{n}": column for n, column in enumerate(np.eye(120)[RNG.integers(120, size=NODES)].T)}
    columns = {"views": RNG.lognormal(LABELS, 2), "day": 20240115.0 + LABELS + RNG.random(NODES), **dummies}
    _, _, nodes = make(tmp_path, columns)
    assert (blocks(tmp_path)[0]["apart"], len(blocks(tmp_path)[0]["logs"])) == ([0, 1], 1)
    train(tmp_path / "s", tmp_path / "m", epochs=10, hidden=16, learning_rate=0.01)
    model, raw = load_model(tmp_path / "m"), nodes[list(columns)].to_numpy()
    expected = model.probabilities(model.hidden([by_id(tmp_path / "s", "x")]))
    assert_close(model.predict_proba(nodes), expected)
    assert_close(model.predict_proba(raw), expected)
    export(model, tmp_path / "m.onnx")
    assert_close(onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"features": raw})[0], expected)
    make(tmp_path, columns, seed=1)
    predict(model, tmp_path / "s", tmp_path / "p.parquet")
    assert_close(
        pd.read_parquet(tmp_path / "p.parquet").sort_values("node_id")["confidence"].to_numpy(), expected.max(1), 1e-4
    )


def test_validation_judges_the_saved_model_on_unscaled_features(tmp_path):
    make(tmp_path, {"f": 256 + 0.4 * LABELS, "g": np.full(NODES, 256.4)}, scale="none")
    options = {"method": "mlp", "hidden": 0, "epochs": 150, "learning_rate": 0.01, "patience": 150}
    assert train(tmp_path / "s", tmp_path / "auto", **options)["device"].endswith("float32")
    result = train(tmp_path / "s", tmp_path / "m", precision="bf16", **options)
    assert load_model(tmp_path / "m").description["history"][result["best_epoch"] - 1]["valid"] == result["valid"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    columns = {"revenue": RNG.normal(50, 9, NODES), "code": [f"00{n}" for n in LABELS], "about": ["red apple"] * NODES}
    nodes = make(folder, columns, categorical="code", text="about")[2]
    train(folder / "s", folder / "m", **QUICK)
    return load_model(folder / "m"), nodes


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"revenue": lambda nodes: nodes["revenue"] * 1000}, "column revenue: 900 values are far outside"),
        ({"revenue": lambda nodes: nodes["revenue"] / 1000}, "column revenue: in training deviations, its mean moved"),
        ({"revenue": 1e38}, "column revenue: 900 values are far outside"),
        ({"revenue": np.nan}, "column revenue: 900 values are missing"),
        ({"code": "009"}, "column code: 900 values were not seen"),
        ({"about": "roter Apfel"}, "column about: 900 texts have no word"),
    ],
)
def test_new_nodes_that_are_unlike_the_old_are_reported(fitted, tmp_path, caplog, change, finding):
    model, nodes = fitted
    assert np.isfinite(model.predict_proba(nodes.assign(**change))).all()
    assert finding in caplog.text
    nodes.assign(**change).to_csv(tmp_path / "n.csv", index=False)
    assert predict(model, tmp_path / "n.csv", tmp_path / "p.csv")["notes"][0].startswith(finding)


def test_like_nodes_are_not_reported_whatever_they_come_in(fitted, caplog):
    model, nodes = fitted
    expected = model.predict_proba(nodes)
    guessed = nodes.assign(code=nodes["code"].astype(int), mixed=[1, "a", None] * (NODES // 3))
    assert np.array_equal(model.predict_proba(guessed), expected)
    assert np.array_equal(model.predict_proba(pa.Table.from_pandas(nodes)), expected)
    assert_close(model.predict_proba(nodes.to_dict("records")[:5]), expected[:5])
    assert_close(model.predict_proba(nodes.to_dict("records")[0]), expected[:1])
    assert not caplog.text


def test_a_frame_of_features_keeps_its_names_and_meets_its_labels_by_index(tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(NODES, 3)) + 4 * np.eye(3)[LABELS], columns=list("abc"))
    shuffled = pd.Series(LABELS).sample(frac=1, random_state=0)
    preprocess({"features": frame, "edges": EDGES.to_numpy(), "labels": shuffled}, tmp_path / "s")
    train(tmp_path / "s", tmp_path / "m", epochs=10, hidden=16, learning_rate=0.01)
    for given in (frame[["c", "b", "a"]], frame.to_numpy()):
        assert np.mean(load_model(tmp_path / "m").predict(given) == LABELS) > 0.95
