"""Which disks and interfaces stand for no hardware, and so for no load."""

import re

# dev7-0 is how old versions of sar name loop0. dm-0 and md0 stay: file systems sit on them.
VIRTUAL = re.compile(
    r"(?:lo|(?:loop|z?ram|sr|scd|fd|ifb|dummy|tunl?|sit|gre|dev7-)\d+)$"
    r"|veth|docker|br-|virbr|cali|cni|flannel|cilium|lxc|vxlan|kube-|nodelocaldns|ovs-|genev|tap|azv|gke|eni[0-9a-f]{11}"
)


def is_virtual(device: str) -> bool:
    return bool(VIRTUAL.match(device))
