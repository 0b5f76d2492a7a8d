"""Rules drawn from the paths of trees."""
