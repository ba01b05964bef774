"""HTTP behaviour, written once. Each extension turns a `Reply` into its own response."""
