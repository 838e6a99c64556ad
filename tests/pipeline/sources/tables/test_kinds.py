"""Users and items in one graph, from two node files."""

import numpy as np
import pandas as pd
import pytest

from infomlp.pipeline import evaluate, load_model, predict, preprocess, train
from infomlp.storage import FeatureStore, InputError

USERS, ITEMS = 200, 40
QUICK = {"k": 1, "max_k": 1, "overwrite": True}


@pytest.fixture(scope="module")
def shop():
    """A user's label follows from their age, and from the genre and the price of what they buy."""
    rng = np.random.default_rng(0)
    taste = np.arange(USERS) % 2
    users = pd.DataFrame(
        {
            "id": [f"u{user}" for user in range(USERS)],
            "age": 30 + 20 * taste + rng.normal(size=USERS),
            "country": rng.choice(["fi", "se"], USERS),
            "label": np.array(["stays", "leaves"])[taste],
        }
    )
    sort = np.arange(ITEMS) % 2
    items = pd.DataFrame(
        {
            "id": [f"i{item}" for item in range(ITEMS)],
            "genre": np.array(["jazz", "folk"])[sort],
            "country": rng.choice(["fi", "no"], ITEMS),
            "price": 5000 + 900 * sort + 50 * rng.normal(size=ITEMS),
        }
    )
    bought = [f"i{2 * rng.integers(ITEMS // 2) + own}" for own in taste]
    return users, items, pd.DataFrame({"src": users["id"], "dst": bought})


def stored(folder, nodes, edges, **options):
    """x by id, with a name for each feature."""
    preprocess(out=folder, nodes=nodes, edges=edges, **QUICK, **options)
    store = FeatureStore(folder)
    names = [
        f"{block['columns'][0]}={word}" if block["vocabulary"] else word
        for block in store.manifest.transforms
        for word in block["vocabulary"] or block["columns"]
    ]
    return pd.DataFrame(store.to_numpy(["x"])["x"], store.ids.to_pylist(), names)


def test_each_kind_has_its_own_columns_and_both_share_those_of_one_name(shop, tmp_path):
    users, items, edges = shop
    options = {"categorical": "country,genre", "ignore": "price", "scale": "none"}
    x = stored(tmp_path / "s", [users, items], edges, **options)
    both = pd.concat([users, items]).set_index("id")
    expected = pd.get_dummies(both[["country", "genre"]], prefix_sep="=")
    assert (x.loc[both.index, expected.columns] == expected).all(axis=None)
    assert x.loc[users["id"], "age"].to_numpy() == pytest.approx(users["age"].to_numpy())
    assert x.loc[items["id"], "age"].nunique() == 1
    assert (x.loc[both.index, "(kind of node)=age, country"] == both.index.str.startswith("u")).all()
    assert x.shape[1] == 8


def test_new_nodes_of_either_kind_are_encoded_as_stored_ones(shop, tmp_path):
    users, items, edges = shop
    files = [tmp_path / "items.parquet", tmp_path / "users.csv"]
    items.rename(columns={"id": "item_id"}).to_parquet(files[0])
    users.rename(columns={"id": "user_id"}).to_csv(files[1], index=False)
    stored(tmp_path / "s", files, edges, id_column="user_id,item_id", categorical="country,genre")
    model = tmp_path / "m"
    train(tmp_path / "s", model, method="mlp", epochs=40, hidden=16, learning_rate=0.02)
    assert evaluate(model, files[1], split="all")["score"] > 0.95

    predict(model, tmp_path / "s", tmp_path / "stored.csv")
    result = predict(model, files[::-1], tmp_path / "new.csv")
    from_store, new = (pd.read_csv(tmp_path / name, index_col=0).sort_index() for name in ("stored.csv", "new.csv"))
    pd.testing.assert_frame_equal(new, from_store, atol=1e-5)
    assert not [note for note in result["notes"] if "missing" in note or "units" in note]

    assert load_model(model).predict([{"age": 50, "country": "fi"}]).tolist() == ["leaves"]
    with pytest.raises(InputError, match="columns of no kind of node"):
        load_model(model).predict([{"aeg": 50, "country": "fi"}])


def test_a_kind_with_no_features_is_known_through_its_edges(shop, tmp_path):
    users, items, edges = shop
    users[["id", "label"]].to_csv(tmp_path / "users.csv", index=False)
    stored(tmp_path / "s", [tmp_path / "users.csv", items[["id", "genre"]]], edges, categorical="genre")
    result = train(tmp_path / "s", tmp_path / "m", method="sign", epochs=60, hidden=16, learning_rate=0.02)
    assert result["test"] > 0.9
    assert train(tmp_path / "s", tmp_path / "default", epochs=30, hidden=32)["test"] > 0.9


def test_a_file_of_ids_alone_is_a_kind(shop, tmp_path):
    users, items, edges = shop
    items["id"].to_csv(tmp_path / "items.csv", index=False)
    x = stored(tmp_path / "s", [users, tmp_path / "items.csv"], edges, ignore="country")
    assert list(x) == ["age", "(kind of node)=age", "(kind of node)=no features"]
    assert len(x) == USERS + ITEMS


def test_a_kind_with_no_time_is_always_visible(shop, tmp_path):
    users, items, edges = shop
    nodes = [users.assign(joined=np.arange(USERS)), items]
    stored(tmp_path / "s", nodes, edges, split_by_time="joined", categorical="country,genre", ignore="price")
    assert FeatureStore(tmp_path / "s").manifest.split_rows == [160, ITEMS, 20, 20]


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_numbers_of_a_kind_with_no_labels_are_scaled_on_that_kind(shop, tmp_path, setting):
    users, items, edges = shop
    x = stored(tmp_path / "s", [users, items], edges, categorical="country,genre", setting=setting)
    price = items["price"].to_numpy()
    assert x.loc[items["id"], "price"].to_numpy() == pytest.approx((price - price.mean()) / price.std(), abs=1e-5)
    assert x.loc[users["id"], "price"].to_numpy() == pytest.approx(
        (np.median(price) - price.mean()) / price.std(), abs=1e-5
    )


def test_a_file_that_seems_to_have_lost_a_column_is_asked_about(shop, tmp_path):
    users, _, edges = shop
    halves = [users[:100], users[100:].drop(columns="age")]
    options = {"categorical": "country", "drop_unknown_edges": True}
    edges = pd.DataFrame({"src": ["u0"], "dst": ["u150"]})
    with pytest.raises(InputError, match=r"has the column age, which .* lacks.*--keep age"):
        stored(tmp_path / "s", halves, edges, **options)
    assert stored(tmp_path / "s", halves, edges, keep="age", **options).shape == (USERS, 5)


@pytest.mark.parametrize(
    ("ids", "message"), [("u7,i2", "'u7' is in both .*users.csv and .*items.csv"), ("i1,i1", "items.csv: .* 1 and 2")]
)
def test_a_repeated_id_is_named_with_its_files(shop, tmp_path, ids, message):
    users, _, edges = shop
    users.to_csv(tmp_path / "users.csv", index=False)
    (tmp_path / "items.csv").write_text("\n".join(["id", *ids.split(",")]))
    with pytest.raises(InputError, match=message):
        stored(tmp_path / "s", [tmp_path / "users.csv", tmp_path / "items.csv"], edges)
