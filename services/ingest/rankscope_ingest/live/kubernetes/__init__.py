"""Turns each GPU job that fails in a Kubernetes cluster into a run, and finds the DCGM exporters."""
