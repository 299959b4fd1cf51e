"""Simulates a working day of bursts on a fixed cluster, under daskup's policy and under Dask's `Adaptive`.

Only the policy is the real one. A worker runs one task at a time, and bills from the start of its boot.
usage: python -m benchmarks.scaling [MAX_WORKERS]...
"""

import math
import random
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from daskup.node.scaling.policy import Demand, Tasks, Verdict, next_size
from daskup.node.spec import Limits

DAY_SECONDS = 9 * 3600
JOBS_A_DAY = 30
BOOT_SECONDS = (120, 240)
SEEDS = range(5)


@dataclass
class Job:
    arrives_at: int
    tasks: int
    seconds_each: int
    asked_workers: int
    began_at: int | None = None
    ended_at: int | None = None
    # By the second in which they end, how many of its tasks run.
    running: dict[int, int] = field(default_factory=dict)

    def unfinished(self, now: int) -> Tasks:
        """Dask learns a duration from the first task that ends. Until then it guesses."""
        elapsed = 0 if self.began_at is None else now - self.began_at
        seconds = self.seconds_each if elapsed >= self.seconds_each else max(0.5, 2 * elapsed)
        return Tasks(self.tasks + sum(self.running.values()), seconds)


@dataclass(frozen=True)
class Day:
    gpu_hours: float
    peak: int
    jobs: list[Job]


# Given the time, the workers that have joined, the jobs that may run and the most that any has asked for,
# it returns the workers to have.
Policy = Callable[[int, int, list[Job], int], int]


def working_day(seed: int, most: int) -> list[Job]:
    """Most jobs are small, and a few could fill the cluster. One in five asks for its workers first."""
    dice = random.Random(seed)

    def between(low: float, high: float) -> int:
        return round(math.exp(dice.uniform(math.log(low), math.log(high))))

    jobs = []
    for arrives_at in sorted(dice.randrange(DAY_SECONDS) for _ in range(JOBS_A_DAY)):
        tasks = between(2, 20 * most)
        asked = min(tasks, between(2, most)) if dice.random() < 0.2 else 0
        jobs.append(Job(arrives_at, tasks, between(5, 90), asked))
    return jobs


def daskup_policy(most: int) -> Policy:
    limits = Limits(1, 900, None, None, most, fixed_workers=1, boot_seconds=180, shrink_seconds=120)
    last = Verdict(0)

    def decide(now: int, joined: int, jobs: list[Job], asked: int) -> int:
        nonlocal last
        demand = Demand(joined - 1, [job.unfinished(now) for job in jobs], asked_workers=asked)
        last = next_size(limits, 0, demand, last, now)
        return limits.workers_with(last.nodes)

    return decide


def adaptive_policy(most: int) -> Policy:
    """Its defaults: it aims to finish in 5 s, and removes a worker at the third check in a row."""
    targets = [1, 1, 1]

    def decide(now: int, _joined: int, jobs: list[Job], asked: int) -> int:
        work = [job.unfinished(now) for job in jobs]
        wanted = min(
            sum(each.workers for each in work), sum(each.workers * each.seconds_each for each in work) / 5
        )
        # A script would pass `asked` as its minimum.
        targets[:] = [*targets[1:], min(most, max(1, asked, math.ceil(wanted)))]
        return max(targets)

    return decide


def simulate(day: list[Job], policy: Policy, workers: int, seed: int) -> Day:
    dice, jobs = random.Random(seed), [replace(job, running={}) for job in day]
    booting: list[int] = []
    now = billed = peak = 0
    while now < DAY_SECONDS or any(job.ended_at is None for job in jobs):
        workers, booting = workers + booting.count(now), [each for each in booting if each > now]
        present = [job for job in jobs if job.arrives_at <= now and job.ended_at is None]
        runnable = [job for job in present if job.began_at is not None or job.asked_workers <= workers]
        busy = _work(runnable, workers, now)
        asked = max((job.asked_workers for job in present), default=0)
        change = policy(now, workers, runnable, asked) - workers - len(booting)
        booting += [now + dice.randint(*BOOT_SECONDS) for _ in range(change)]
        cancelled = min(len(booting), max(0, -change))
        booting = booting[: len(booting) - cancelled]
        workers = max(busy, workers - max(0, -change - cancelled))
        now, billed, peak = now + 1, billed + workers + len(booting), max(peak, workers)
    return Day(billed / 3600, peak, jobs)


def _work(jobs: list[Job], workers: int, now: int) -> int:
    """A free worker goes to the job that has the fewest. Returns how many are busy."""
    for job in jobs:
        job.running.pop(now, None)
        job.ended_at = None if job.tasks or job.running else now
    busy = sum(sum(job.running.values()) for job in jobs)
    while busy < workers and (waiting := [job for job in jobs if job.tasks]):
        job = min(waiting, key=lambda each: sum(each.running.values()))
        job.began_at = now if job.began_at is None else job.began_at
        job.running[now + job.seconds_each] = job.running.get(now + job.seconds_each, 0) + 1
        job.tasks, busy = job.tasks - 1, busy + 1
    return busy


def compare(most: int, seed: int) -> dict[str, Day]:
    """The fixed cluster has the peak size that daskup reached."""
    day = working_day(seed, most)
    ours = simulate(day, daskup_policy(most), 1, seed)
    return {
        "fixed": simulate(day, lambda *_: ours.peak, ours.peak, seed),
        "daskup": ours,
        "Adaptive": simulate(day, adaptive_policy(most), 1, seed),
    }


def main() -> None:
    print(
        "| `maxWorkers` | Cluster | GPU-hours a day | Of the fixed one's | Longest wait, s | Ends later, s |"
    )
    print("|---|---|---|---|---|---|")
    for most in map(int, sys.argv[1:] or (8, 64, 1000)):
        days = [compare(most, seed) for seed in SEEDS]
        for name in days[0]:
            shares = sorted(day[name].gpu_hours / day["fixed"].gpu_hours for day in days)
            waits = [(job.began_at or 0) - job.arrives_at for day in days for job in day[name].jobs]
            delays = [
                (job.ended_at or 0) - (fixed.ended_at or 0)
                for day in days
                for job, fixed in zip(day[name].jobs, day["fixed"].jobs, strict=True)
            ]
            hours = statistics.mean(day[name].gpu_hours for day in days)
            later = f"{statistics.median(delays):.0f}, at most {max(delays)}"
            print(
                f"| {most} | {name} | {hours:,.0f} | {shares[0]:.0%} to {shares[-1]:.0%} "
                f"| {max(waits)} | {later} |"
            )


if __name__ == "__main__":
    main()
