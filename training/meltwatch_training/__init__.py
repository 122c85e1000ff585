"""Data sets, balancers, learners and evaluation."""
