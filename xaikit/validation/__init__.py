"""The model's own merits: its data, its performance, and a challenger's."""
