"""Runs a Ray cluster of two nodes, one with a logical GPU, until standard input closes."""

import sys

from ray.cluster_utils import Cluster

cluster = Cluster()
try:
    for gpus in (0, 1):
        cluster.add_node(
            num_cpus=1,
            num_gpus=gpus,
            resources={"TPU": 0},  # a TPU would be looked up at a metadata server
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            object_store_memory=80 << 20,
        )
    print(cluster.address, flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
