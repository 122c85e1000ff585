"""The kinds of file that hold frames, one module each. `meltwatch_models.frames` picks one."""
