"""Packs a folder into an archive that can be shared: with no secrets, and on request with no names."""
