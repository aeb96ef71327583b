"""Every input format, read into the one model."""
