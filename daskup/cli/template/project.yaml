name: $name
description: A GPU Dask cluster, by daskup
runtime:
  name: python
  options:
    # Pulumi builds .venv from requirements.txt when there is none.
    toolchain: pip
    virtualenv: .venv
