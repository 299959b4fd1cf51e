"""What smoke runs on the head. It travels as source, so it imports nothing of daskup's."""
