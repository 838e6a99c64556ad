from functools import partial

import boto3
import numpy as np
import pytest
from helpers import SMALL
from loopback import s3_bucket

from infomlp.pipeline import demo, load_model, train
from infomlp.pipeline.sources.generator import SHAPES
from infomlp.storage import FeatureStore, InputError, s3
from infomlp.storage.location import Location


@pytest.fixture(scope="module")
def bucket():
    with pytest.MonkeyPatch.context() as patch, s3_bucket(patch) as address:
        yield Location.of(address)


def test_a_file_goes_up_in_parts_of_our_size(bucket, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 13 << 20)
    monkeypatch.setattr(s3, "HELD_BYTES", 1 << 20)
    values = np.random.default_rng(0).random(3 << 20)  # 24 MiB, which pyarrow would send in three parts
    with (bucket / "large").create() as stream:
        for piece in np.split(values, 3):
            stream.write(piece)
        assert stream.tell() == values.nbytes
    assert (bucket / "large").read() == values.tobytes()
    client = boto3.Session().client("s3", region_name="us-east-1")
    assert client.head_object(Bucket=bucket.name, Key="large")["ETag"].endswith('-2"')


def test_a_failed_write_leaves_the_old_file(bucket):
    (bucket / "file").write(b"old")
    with pytest.raises(ZeroDivisionError), (bucket / "file").create() as stream:
        stream.write(b"new")
        raise ZeroDivisionError
    assert (bucket / "file").read() == b"old"


def test_a_missing_bucket_is_named(bucket):
    with pytest.raises(OSError, match=r"bucket: 'missing' key: 'file'.*NoSuchBucket"):
        Location.of("s3://missing/file").write(b"")


def test_the_demo_keeps_its_files_on_s3(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("infomlp.pipeline.commands.demo.train", partial(train, epochs=2))
    monkeypatch.setitem(SHAPES, "demo", SMALL)
    folder = bucket / "demo"
    assert demo(str(folder))["predictions"] == len(FeatureStore(str(folder / "store")).ids)
    assert len(load_model(str(folder / "model")).classes) == SMALL.classes
    assert (folder / "predictions.csv").is_file()
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(InputError, match="is not empty"):
        demo(str(folder))
