from tests.cli.conftest import own_imports

__all__ = ["own_imports"]
