from cfxkit.cli.arguments import main

__all__ = ["main"]
