"""A plain-torch twin of each kernel: the tests' reference, and the path for other devices.

Twins compute in float64 wherever the device has it, so neither TF32 nor autocast can loosen a
bound. They take arguments that are already checked, and import nothing native.
"""
