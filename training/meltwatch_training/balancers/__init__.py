"""Balancers: ways to even out the classes of a training set."""
