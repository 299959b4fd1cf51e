import os
from pathlib import Path


def assert_golden(test_file, name, rendered):
    """UPDATE_GOLDEN=1 rewrites the file."""
    path = Path(test_file).parent / "golden" / name
    if os.environ.get("UPDATE_GOLDEN"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(rendered)
    assert rendered == path.read_text()
