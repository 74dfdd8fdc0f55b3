"""Collectors that gather evidence from a live cluster. Nothing in the offline core imports them."""
