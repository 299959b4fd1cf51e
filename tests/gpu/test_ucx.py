"""Two workers on one GPU, over UCX, with the client on TLS."""

import json
import sys

from tests.testbeds.commands import execute

CLIENT = """
import sys, cudf, daskup, dask.dataframe as dd, pandas as pd
from distributed.protocol import serialize
with daskup.connect(outputs=f"{sys.argv[1]}/out.json") as client:
    print(client.scheduler.address[:3], *{address[:3] for address in client.nthreads()})
    known = pd.DataFrame({"key": range(100_000), "name": ["a", "bc"] * 50_000})
    known[::-1].to_parquet(f"{sys.argv[1]}/rows.parquet", index=False, row_group_size=25_000)
    table = dd.read_parquet(f"{sys.argv[1]}/rows.parquet").repartition(npartitions=4)
    frame = table.sort_values("key").persist().compute()
    print(type(frame).__module__[:4], frame.to_pandas().values.tolist() == known.values.tolist())
    sent = client.run(lambda: serialize(cudf.Series([1]), serializers=["cuda", "pickle"])[0]["serializer"])
    print(*set(sent.values()))
"""


def test_a_cudf_frame_reaches_a_client_on_tls(make_cluster, real_gpu, tmp_path):
    cluster = make_cluster(2, real_gpu.model, transport="ucx", allowUnauthenticatedUcx=True)
    cluster.node("other", 1, worker_devices=real_gpu.device).start()
    cluster.node("head", 1, worker_devices=real_gpu.device, head_devices=real_gpu.device).start().wait_ready()
    (tmp_path / "out.json").write_text(json.dumps(cluster.outputs))
    said = execute(
        sys.executable, "-c", CLIENT, tmp_path, env={"CUDA_VISIBLE_DEVICES": real_gpu.device}, timeout=60
    )
    assert said.stdout.split() == ["tls", "ucx", "cudf", "True", "cuda"]
