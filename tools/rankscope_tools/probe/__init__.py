"""Times a payload against a set of nodes, to find a straggler before a job does."""
