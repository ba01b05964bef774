"""The command line, which each framework's extension mounts."""
