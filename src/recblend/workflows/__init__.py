"""Jobs that train many models: comparing them, and searching for their settings."""
