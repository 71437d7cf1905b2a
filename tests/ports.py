from surefoot.server import ports


def free_port() -> int:
    """A port for a program that cannot be given port 0.

    The system never assigns this port by itself, so no other test's connection takes it before the program starts.
    """
    return ports.choose().grpc
