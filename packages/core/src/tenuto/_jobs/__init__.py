"""The workflow around one activity that makes it a job."""
