import pickle

import pyarrow as pa

from infomlp.pipeline.nodes.ids import IdIndex


def test_an_index_works_when_its_arrays_arrive_read_only_as_they_do_on_ray():
    buffers = []
    sent = pickle.dumps(IdIndex(pa.array(["a", "b", "c"])), 5, buffer_callback=buffers.append)
    index = pickle.loads(sent, buffers=[bytes(buffer) for buffer in buffers])
    assert index.find(pa.array(["c", "z", "a"])).tolist() == [2, -1, 0]
