"""Learners: ways to tell defects from good frames, each exportable to the model contract."""
