"""`price-watch`: compares competitors' prices with earlier nights, and emails an alert once for each jump."""

from surefoot.agents.price_watch.definition import agent

__all__ = ["agent"]
