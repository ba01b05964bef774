"""Values on their way to and from Temporal. docs/payloads.md lists the wire forms."""
