"""Conformal tests that need no held-out rows: a query takes the place of one shot."""
