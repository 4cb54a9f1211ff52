"""Searches on two private nodes on loopback: of masks, of a program, and one that loses a node."""

import os
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

import ray
from ray.cluster_utils import Cluster
from runs import Command, curves, record
from task_data import scenes

from pba import PBAError
from pba.tuning.cluster import check_nodes_see, joined_ray
from pba.tuning.ray_internals import environment, loopback_only

temp = tempfile.mkdtemp(dir="/tmp")
os.environ |= {
    "RAY_TMPDIR": temp,
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # or other tests starve these workers
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}

data, folder, undisturbed = map(Path, sys.argv[1:4])
node = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 100 << 20}

with loopback_only():
    cluster = Cluster()
    try:
        nodes = []
        for name in ("head", "other"):
            (folder / name).mkdir()
            (folder / name / "hold-9").touch()
            extra = {"include_dashboard": False} if name == "head" else {}
            own = {"FAULTS": str(folder / name), "PBA_CACHE_DIR": str(folder / name / "cache")}
            with environment(own):
                nodes.append(cluster.add_node(node_ip_address="127.0.0.1", **node, **extra))

        with joined_ray(cluster.address):
            check_nodes_see([str(data)])
            try:
                check_nodes_see([str(data / "not mounted")])
            except PBAError as error:
                assert any(each["NodeID"][:8] in str(error) for each in ray.nodes())
                assert "not mounted" in str(error)
            else:
                raise AssertionError("a node that cannot see the data went unnoticed")

        masked, outs = scenes(folder / "scenes"), [folder / "both", folder / "one"]
        for out, count in zip(outs, (2, 1), strict=True):
            flags = ["--population", 2, "--epochs", 3, "--concurrency", count]
            flags += ["--model", "networks:tiny_for_masks"]
            Command(
                "search", masked, "--out", out, *flags, "--ray-address", cluster.address
            ).finish()
            assert record(out)["concurrency"] == count
        assert curves(outs[0]) == curves(outs[1])
        assert all(any((folder / name / "cache").iterdir()) for name in ("head", "other"))

        flags = ["--program", "programs:plain", "--population", 2, "--out", folder / "program"]
        Command("search", *flags, "--ray-address", cluster.address).finish()
        assert record(folder / "program")["effects"]["mirror"]["verdict"] == "harms"

        out = folder / "run"
        flags = [*sys.argv[4:], "--ray-address", cluster.address]
        command = Command("search", data, "--out", out, *flags)
        command.wait_for(lambda: all(any((folder / n).glob("pid-*")) for n in ("head", "other")))
        command.wait_for((out / "work/rounds/00002.json").exists)
        cluster.remove_node(nodes[1], allow_graceful=False)
        (folder / "head/hold-9").unlink()
        assert "was lost" in command.finish()
        assert (out / "schedule.json").read_bytes() == (undisturbed / "schedule.json").read_bytes()
    finally:
        cluster.shutdown()
        shutil.rmtree(temp, ignore_errors=True)
print("all checks held")
