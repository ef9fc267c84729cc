"""Promises that are made from plain scores and right-or-wrong flags, whatever the rule."""
