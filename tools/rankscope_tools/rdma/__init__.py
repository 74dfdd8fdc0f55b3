"""Reads a host's RDMA devices, recommends settings for them, and tests their bandwidth."""
