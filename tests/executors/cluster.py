"""Ray's own cluster of several nodes, on loopback. It prints its address, and on each line of input
kills its last node."""

import sys
from unittest import mock

from ray.cluster_utils import Cluster

with mock.patch("ray._private.node.Node.start_api_server"):  # that server would call out
    cluster = Cluster()
    options = {"node_ip_address": "127.0.0.1", "include_dashboard": False}
    nodes = [cluster.add_node(num_cpus=int(cpus), **options) for cpus in sys.argv[1:]]
print(cluster.address, flush=True)
for _ in sys.stdin:
    cluster.remove_node(nodes.pop(), allow_graceful=False)
cluster.shutdown()
