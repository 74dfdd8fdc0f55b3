"""Gathers a job's evidence on one host."""
