"""`Saga` and `same_worker`."""
