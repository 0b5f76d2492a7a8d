"""The tree route: compiled prediction and exact background averages."""
