"""The guardian: keeps work off a bad node, and lets it back."""
