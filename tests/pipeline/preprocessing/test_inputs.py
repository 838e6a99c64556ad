import numpy as np
import pytest
import xxhash

from infomlp.pipeline.options import Preprocessing, Resources
from infomlp.pipeline.preprocessing.inputs import Input
from infomlp.pipeline.runtime.runner import Runner
from infomlp.storage.checksums import range_checksum
from infomlp.storage.location import Location


class Counting(Runner):
    def map(self, title, calls, *needs):
        self.tasks = len(calls)
        return super().map(title, calls, *needs)


@pytest.fixture
def fingerprint_of(tmp_path, monkeypatch):
    monkeypatch.setattr("infomlp.pipeline.preprocessing.inputs.RANGE_BYTES", 10)

    def fingerprint_of(*contents, cores=2):
        files = [Location.of(tmp_path / str(number)) for number in range(len(contents))]
        for file, content in zip(files, contents):
            file.write(content)
        runner = Counting(Resources())
        runner.cores = cores
        return Input(files, None, None, "inductive").fingerprint(runner, Preprocessing()), runner.tasks

    return fingerprint_of


def test_a_large_file_is_checked_by_many_tasks_and_every_byte_counts(fingerprint_of):
    content = bytes(35)
    assert fingerprint_of(content, b"", cores=1) == fingerprint_of(content, b"", cores=4)
    assert fingerprint_of(content, b"")[1] == 5
    changed = [(content[:place] + b"x" + content[place + 1 :], b"") for place in range(35)]
    inputs = [(content, b""), (content[:30], content[30:]), (content + b"\0", b""), *changed]
    assert len({fingerprint_of(*files)[0] for files in inputs}) == len(inputs)


def test_a_range_has_the_checksum_of_its_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("infomlp.storage.checksums.READ_BYTES", 7)
    rng = np.random.default_rng(0)
    content = rng.bytes(50)
    file = Location.of(tmp_path / "file")
    file.write(content)
    for start, stop in np.sort(rng.integers(60, size=(100, 2))).tolist():
        assert range_checksum(file, start, stop) == xxhash.xxh3_64_hexdigest(content[start:stop])
