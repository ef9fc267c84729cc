"""The few-shot report in words, tables and plots. Its statistics come from `analysis`."""
