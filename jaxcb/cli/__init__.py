"""The `jaxcb` command. Each command imports what it needs when it runs, so help is quick."""

from ._app import main

__all__ = ["main"]
