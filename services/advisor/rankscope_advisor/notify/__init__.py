"""Tells a webhook of failed runs and of holds."""

from rankscope_advisor.notify.service import notify_consumer

__all__ = ["notify_consumer"]
