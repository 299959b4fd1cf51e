"""Runs inside the baked image: the libraries import, and a group-by gives its known answer."""

import sys
from importlib import import_module


def main(engine: str) -> None:
    for needed in ("distributed", "s3fs", *(("dask_cuda", "dask_cudf") if engine == "cudf" else ())):
        import_module(needed)
    frame = import_module(engine).DataFrame({"number": range(1000)})
    frame["parity"] = frame["number"] % 2
    sums = frame.groupby("parity")["number"].sum().sort_index().to_numpy().tolist()
    if sums != [249_500, 250_000]:
        sys.exit(f"{engine} summed the even and the odd numbers below 1000 to {sums}")
    print(f"{engine} gave the right answer")


if __name__ == "__main__":
    main(sys.argv[1])
