"""Calls to the server. The logic is in the async client; the blocking one is its twin."""
