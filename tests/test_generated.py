import runpy

import pytest
from helpers import ROOT

FILES = runpy.run_path(str(ROOT / "tools/generate.py"))["FILES"]


@pytest.mark.parametrize("name", FILES)
def test_what_is_made_from_the_options_is_current(name):
    assert (ROOT / name).read_text() == FILES[name](), "Run python tools/generate.py"
