"""The outbox: requests that are sent with a commit."""
