"""The few-shot report: its numbers, and how they are shown."""
