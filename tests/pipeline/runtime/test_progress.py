from types import SimpleNamespace

from infomlp.pipeline.runtime import progress


def test_the_time_left_follows_the_expected_total(monkeypatch, caplog):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(progress, "time", clock)
    caplog.set_level("INFO", "infomlp")
    with progress.stage("Training", 1000) as stage:
        stage.expect(40)
        clock.monotonic = lambda: 20.0
        stage.advance(10)
        assert caplog.messages == ["Training: 25%, about 60 s left."]
        stage.expect(5)
        assert stage.total == 10
