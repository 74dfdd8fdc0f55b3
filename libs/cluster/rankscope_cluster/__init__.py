"""How the tools and the services reach a cluster: its programs, and its Kubernetes API."""
