"""One folder for each feature. The engine knows them only as `Feature`s."""
