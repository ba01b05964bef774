"""Code that runs inside a workflow, or decides how one runs. It does no I/O."""
