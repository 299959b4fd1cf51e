"""The GPU machine image: what is baked into it, how it is tested, and how a node boots from it."""
