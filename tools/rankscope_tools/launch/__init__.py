"""Runs a job locally, on Slurm or on Kubernetes, gathers its evidence, and repeats it with a change."""
