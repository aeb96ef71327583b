"""Running ncu: one program, one Python function, or a sweep over many configurations."""
