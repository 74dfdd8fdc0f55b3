"""Scrapes DCGM exporters, and says what is wrong with each node."""
