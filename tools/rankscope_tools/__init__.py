"""What runs on compute nodes, without root and without a server."""
