"""Fetches the GPU and node series of a run's hosts and hours from Prometheus, as files that the readers know."""
