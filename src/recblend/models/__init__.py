"""Single models: one file each."""
