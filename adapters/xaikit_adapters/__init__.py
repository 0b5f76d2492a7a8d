"""xaikit's built-in adapters. None imports its library before it meets a model from it."""
