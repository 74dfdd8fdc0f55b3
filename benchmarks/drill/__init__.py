"""Submits runs to real servers while it kills them, and checks that nothing is lost, doubled or wrong."""
