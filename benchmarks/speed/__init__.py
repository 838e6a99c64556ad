"""The parts of `run_speed.py`."""
