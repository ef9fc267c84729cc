"""How an op runs: its registration, its device, its launch, the fast path and gradients."""
