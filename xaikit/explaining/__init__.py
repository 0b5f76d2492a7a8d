"""Running one explainer: checking what it returns, and deriving what follows from it."""
