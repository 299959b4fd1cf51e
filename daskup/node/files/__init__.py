"""A job's folder: how it arrives, stays the same on every node, and is handed back."""
