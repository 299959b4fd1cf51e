"""Checks that the workers reach each other. If they do not, Dask silently retries for ever."""

import asyncio
from typing import Any

from .cluster import CheckError, Cluster

_SECONDS = 20
_MOST_PEERS = 16


def links(cluster: Cluster) -> str:
    names = list(cluster.workers)
    count = min(len(names) - 1, _MOST_PEERS)
    peers = {
        name: {peer: cluster.workers[peer] for peer in (names * 2)[index + 1 : index + 1 + count]}
        for index, name in enumerate(names)
    }
    futures = [cluster.submit(index, _unreachable, peers[name], _SECONDS) for index, name in enumerate(names)]
    broken = [
        f"{name} cannot reach {peer} at {cluster.workers[peer]}"
        for name, future in zip(names, futures, strict=True)
        for peer in future.result()
    ]
    if broken:
        raise CheckError(f"{len(broken)} of {count * len(names)} links are down: {'; '.join(broken[:4])}")
    return f"{count * len(names)} links between workers answer"


def _unreachable(peers: dict[str, str], seconds: float) -> list[str]:
    from distributed import get_worker

    worker: Any = get_worker()

    async def probe() -> list[object]:
        pings = (asyncio.wait_for(worker.rpc(address).ping(), seconds) for address in peers.values())
        return list(await asyncio.gather(*pings, return_exceptions=True))

    replies = asyncio.run_coroutine_threadsafe(probe(), worker.loop.asyncio_loop).result()
    return [name for name, reply in zip(peers, replies, strict=True) if isinstance(reply, BaseException)]
