"""Rating tables: exporting an additive surrogate for a rating engine, and reading one back."""
