"""Makes XGBoost's workers print a fit's rounds themselves, so that the lines are in the job's output.

Left alone, they send them to the tracker, which writes to the scheduler's log.
"""

import ctypes
import sys

from ..import_hooks import when_imported

_MODULE = "xgboost.collective"


def print_rounds_on_workers() -> None:
    def print_here(message: ctypes.c_char_p) -> int:
        print((message.value or b"").decode(), flush=True)
        return 0

    def replace_call() -> None:
        # Callbacks hold `communicator_print` as a default argument, so replacing that would miss them.
        vars(sys.modules[_MODULE])["_LIB"].XGCommunicatorPrint = print_here

    when_imported(_MODULE, replace_call)
