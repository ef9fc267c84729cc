"""The ways that a data set may be laid out on disk."""
