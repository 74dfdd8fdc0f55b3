"""Rebuilds the tables from the log."""
