"""What every target must do. Each target's own test_contract.py runs these checks on its testbed."""
