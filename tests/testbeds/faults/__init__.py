"""Bad days, which are the same on every target. Each target's `test_faults.py` gives them a `Rig`."""
