"""The `wfsl` command."""
