"""From files and frames to a `Dataset`, and from there to training and test cuts."""
