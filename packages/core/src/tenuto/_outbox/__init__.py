"""What the database committed, happens. docs/guarantees.md states how far that goes."""
