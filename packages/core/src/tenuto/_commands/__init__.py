"""One command line, which each extension mounts."""
