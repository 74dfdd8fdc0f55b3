"""Why a tool cannot do its work."""


class ToolError(Exception):
    """The message says why, in words for the user."""
