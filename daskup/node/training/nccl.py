"""Confines NCCL, by which cuML and XGBoost train on several GPUs, to the interface that Dask uses.

Left alone, it takes InfiniBand's or the first interface that is not loopback, which may lead nowhere or to
the internet. It reads its variables at its first use, so they are set as each process joins. It then keeps
that address, so loopback would not do for a job on one machine, which other nodes may join later.
"""

import os

from ..interfaces import interface_of

_VARIABLE = "NCCL_SOCKET_IFNAME"
# daskup's own choice, by which a child process tells it from the user's.
_CHOICE_VARIABLE = "DASKUP_NCCL_INTERFACE"


def confine_nccl(address: str) -> None:
    # Its monitor would listen on a fixed port, for which jobs would compete.
    os.environ.setdefault("NCCL_RAS_ENABLE", "0")
    if os.environ.get(_VARIABLE) == os.environ.get(_CHOICE_VARIABLE) and (name := interface_of(address)):
        os.environ[_VARIABLE] = os.environ[_CHOICE_VARIABLE] = f"={name}"  # Without the sign it is a prefix.
