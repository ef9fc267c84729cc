"""The public tensor ops, and their registration with `torch.library`."""
