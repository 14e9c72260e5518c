from cfxkit.cli.commands import main

__all__ = ["main"]
