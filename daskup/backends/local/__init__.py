"""The local target: a head node on this machine."""
