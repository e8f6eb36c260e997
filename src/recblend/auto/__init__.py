"""The default model: shortlists from many signals, put in order by a ranker that learned on held-out events."""
