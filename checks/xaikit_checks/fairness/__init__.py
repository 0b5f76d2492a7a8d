"""The fairness check: how a model treats the groups of its protected columns."""
