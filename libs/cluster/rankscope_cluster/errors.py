"""What can go wrong in reaching a cluster."""


class ClusterUnusable(Exception):
    """Waiting will not help: there is no kubeconfig, say. The message says why, in words for the user."""
