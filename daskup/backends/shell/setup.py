"""The user's `setup`, as files for setup.sh."""

import re
import shlex
from collections.abc import Mapping, Sequence

from daskup.backends.shell.login import script_of

# As setup.sh says it.
SETUP_FAILURE = re.compile(r"(?m)^Entry \d+ of daskup:\w+\.setup failed")


def setup_files(entries: Sequence[str], variables: Mapping[str, object]) -> dict[str, str | bytes]:
    """Each variable becomes `daskup_NAME` in settings.sh."""
    return {
        "setup.sh": script_of(__name__, "setup.sh"),
        "settings.sh": "".join(
            f"daskup_{name}={shlex.quote(str(each))}\n" for name, each in variables.items()
        ),
        **{f"setup/{number:03}": f"{entry}\n" for number, entry in enumerate(entries, start=1)},
    }
