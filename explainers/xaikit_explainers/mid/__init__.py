"""Maximum Interpretation Decomposition."""
