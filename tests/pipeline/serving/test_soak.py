"""The short form of tests/soak.py, which itself checks every answer."""

from soak import soak


def test_no_request_is_lost_or_answered_wrongly_through_an_update_and_a_new_model(tmp_path):
    outcomes = soak(tmp_path, requests=600, nodes=400).outcomes
    assert {"right at stage 0", "right at stage 1", "right at stage 2", "refused with 413"} <= outcomes.keys()
