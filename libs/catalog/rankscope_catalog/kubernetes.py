"""What Kubernetes calls a GPU."""

GPU_RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu")  # how a resource's name begins
