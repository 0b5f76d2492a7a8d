"""The one way to the model: predictions, coalition values and partial dependence."""
