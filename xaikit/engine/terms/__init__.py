"""The additive route: models that are a sum of main effects and pairs."""
