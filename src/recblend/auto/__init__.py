"""The default model: the choices that it makes for the machinery in `ranking`."""
