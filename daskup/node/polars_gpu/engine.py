"""The Polars engine that offers each query to the GPUs, and leaves to the CPU what they cannot answer."""

import os
import re
import signal
import tempfile
import threading
import traceback
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partialmethod
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl
from polars.lazyframe.engine_config import get_engine_affinity_override

from .gpus import Attempt, Gpus
from .plan_check import why_not_on_gpu
from .preload import say_once

# These come back from a Parquet file as they went in.
_STAGED_TYPES = (pl.Boolean, pl.String, pl.Date, pl.Datetime)
# In a plan's text, a cache's steps are indented below it.
_SHARED_STEPS = re.compile(r"^(?P<indent> *)CACHE.*\n(?P<steps>(?:(?P=indent) .*\n)*)", re.MULTILINE)


class _DeclinedError(Exception):
    """Its message completes "This Polars query runs on the CPU, because ..."."""


class _QueryError(Exception):
    """Polars found fault with the query itself. The CPU raises the same, with a plainer traceback."""


class _CpuEngine(pl.InMemoryEngine):
    """It leaves Polars the choice between its two CPU engines, as a query with no `engine` does."""

    @property
    def name(self) -> str:
        return "auto"


_CPU = _CpuEngine()


class ClusterEngine(_CpuEngine):
    def __init__(self, gpus: Gpus, scratch: Path, pid: int) -> None:
        super().__init__()
        self._gpus, self._scratch, self._pid = gpus, scratch, pid
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A `pl.Config` holds the engine. In another process it must mean the one there."""
        return get_engine_affinity_override, ()

    def collect(
        self, lf: pl.LazyFrame, *, optimizations: Any, background: bool = False, post_opt_callback: Any = None
    ) -> Any:
        is_plain = not (background or post_opt_callback)
        if is_plain and (result := self._on_gpus(lf, optimizations)) is not None:
            return result
        return _CPU.collect(
            lf, optimizations=optimizations, background=background, post_opt_callback=post_opt_callback
        )

    def collect_all(self, lfs: Iterable[pl.LazyFrame], *, optimizations: Any) -> list[pl.DataFrame]:
        queries = list(lfs)
        if len(queries) > 1 and _share_unordered_rows(queries, optimizations):
            _say_cpu("the queries of a `collect_all` share steps")
            return _CPU.collect_all(queries, optimizations=optimizations)
        results = [self._on_gpus(each, optimizations) for each in queries]
        declined = [query for query, result in zip(queries, results, strict=True) if result is None]
        on_cpu = iter(_CPU.collect_all(declined, optimizations=optimizations) if declined else ())
        return [next(on_cpu) if each is None else each for each in results]

    def _sink(self, method: str, lf: pl.LazyFrame, target: Any, **options: Any) -> Any:
        """The GPUs compute the rows, and Polars' own writer writes them.

        cudf-polars would make a folder in place of the file, and ignore some of the options.
        """
        sink = getattr(_CPU, method)
        if options["lazy"]:
            return sink(lf, target, **options)
        schema = lf.collect_schema()
        if unfit := [each for each in schema.dtypes() if not (each.is_numeric() or each in _STAGED_TYPES)]:
            _say_cpu(f"it writes a column of type {unfit[0]}")
            return sink(lf, target, **options)
        self._scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            parts = Path(scratch, "parts")
            if self._on_gpus(lf, options["optimizations"], parts) is not None:
                files = sorted(parts.glob("*"))
                # A name such as "*" would be taken for a pattern.
                columns = [pl.nth(place).cast(dtype) for place, dtype in enumerate(schema.dtypes())]
                lf = (
                    pl.scan_parquet(files, glob=False).select(columns)
                    if files
                    else pl.LazyFrame(schema=schema)
                )
            return sink(lf, target, **options)

    sink_parquet = partialmethod(_sink, "sink_parquet")
    sink_ipc = partialmethod(_sink, "sink_ipc")
    sink_csv = partialmethod(_sink, "sink_csv")
    sink_ndjson = partialmethod(_sink, "sink_ndjson")

    def _on_gpus(
        self, lf: pl.LazyFrame, optimizations: Any, parts: Path | None = None
    ) -> pl.DataFrame | None:
        """Return None if the CPU has to compute it. With `parts`, the rows go to Parquet files there."""
        if os.getpid() != self._pid:
            _say_cpu("a forked process cannot use the GPU")
            return None
        if parts:
            lf = lf.sink_parquet(parts, compression="snappy", lazy=True, engine=_CPU)
        attempt: Attempt | None = Attempt(writes_parts=bool(parts))
        while attempt:
            try:
                return self._run(lf, optimizations, attempt)
            except _DeclinedError as reason:
                _say_cpu(str(reason))
                break
            except _QueryError:
                break
            except Exception as error:
                if _is_from_signal_handler(error):
                    raise
                if not (attempt := self._gpus.after_failure(attempt, error)):
                    _say_cpu(f"it failed on the GPU: {_summary(error)}")
            for each in parts.glob("*") if parts else ():
                each.unlink()
        return None

    def _run(self, lf: pl.LazyFrame, optimizations: Any, attempt: Attempt) -> pl.DataFrame:
        try:
            translation = import_module(".translation", __package__)
        except Exception as error:
            raise _DeclinedError(f"cudf-polars cannot be imported: {_summary(error)}") from None
        # Polars turns whatever the callback raises into one class of its own.
        raised: list[BaseException] = []
        has_plan = False

        def take_plan(traverser: Any, _timer: int | None) -> None:
            nonlocal has_plan
            has_plan = True
            try:
                if type(traverser.view_current_node()).__name__ == "Sink" and not attempt.writes_parts:
                    raise _DeclinedError("it is a sink with `lazy=True`")
                if reason := why_not_on_gpu(traverser, lf):
                    raise _DeclinedError(reason)
                # Not before, since Polars may run the script's own code as it plans.
                running.enter_context(self._lock)
                engine = running.enter_context(self._gpus.engine(attempt, traverser))
                try:
                    compute = translation.translate(traverser, engine)
                except NotImplementedError as error:
                    raise _DeclinedError(f"cudf-polars lacks a step: {error}") from None
                traverser.set_udf(lambda *_: compute())
            except BaseException as error:
                raised.append(error)
                raise

        with ExitStack() as running:
            try:
                return pl.GPUEngine().collect(lf, optimizations=optimizations, post_opt_callback=take_plan)
            except Exception as error:
                if not has_plan and isinstance(error, pl.exceptions.PolarsError | OSError):
                    raise _QueryError from error
                raise (raised[0] if raised else error) from None


def _say_cpu(reason: str) -> None:
    say_once(f"This Polars query runs on the CPU, because {reason.rstrip('.')}.")


def _summary(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[-1]}"


def _is_from_signal_handler(error: BaseException) -> bool:
    """A script's own time limit raises like that, and must not pass for a fault of the GPU."""
    handlers = {getattr(signal.getsignal(each), "__code__", None) for each in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def _share_unordered_rows(queries: list[pl.LazyFrame], optimizations: Any) -> bool:
    """The CPU computes a shared step once, so that the results agree on the order of its rows."""
    plan = pl.explain_all(queries, optimizations=optimizations)
    shared = "".join(found["steps"] for found in _SHARED_STEPS.finditer(plan))
    # A literal of several lines breaks the indents.
    if "CACHE" in plan and any(line.count('"') % 2 for line in plan.splitlines()):
        shared = plan
    return any(step in shared for step in ("AGGREGATE", "JOIN", "SORT", "UNIQUE"))
