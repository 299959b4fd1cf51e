import asyncio

import dask
import pytest
from distributed import Client, Event, Scheduler, Worker, wait

from daskup.node.jobs.departures import Departures
from daskup.node.stranded_tasks import StrandedTasks

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def held(_):
    Event("go").wait(30)


async def lose_a_worker():
    async with Scheduler(port=0, **LOOPBACK) as scheduler:
        scheduler.add_plugin(departures := Departures())
        stranded = StrandedTasks(scheduler, departures.names)
        async with (
            Worker(scheduler.address, nthreads=1, **LOOPBACK),
            Worker(scheduler.address, nthreads=1, name="lost", **LOOPBACK) as lost,
            Client(scheduler.address, asynchronous=True) as client,
        ):
            await wait(model := client.submit(int, workers=[lost.address]))
            for_later = client.submit(float, workers=["tcp://127.0.0.1:1"])
            needing = client.compute(dask.delayed(print)(model, [*map(dask.delayed(held), range(20))]))
            others = client.map(str, range(20), priority=-1)
            while len(scheduler.tasks) < 43:
                await asyncio.sleep(0.01)
            await scheduler.remove_worker(lost.address, stimulus_id="test", close=False)
            stranded.fail()
            await Event("go").set()
            with pytest.raises(RuntimeError, match="worker lost was lost"):
                await needing
            await wait(others, timeout=20)
            assert ({each.status for each in others}, for_later.status) == ({"finished"}, "pending")


def test_only_the_work_that_needs_the_lost_worker_fails_and_the_queue_moves_on():
    asyncio.run(lose_a_worker())
