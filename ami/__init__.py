"""The place for the GPU machine image. The local target needs none."""
