"""The pages for support staff, for any framework."""
