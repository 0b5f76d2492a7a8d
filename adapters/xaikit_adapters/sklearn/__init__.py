"""scikit-learn estimators and Pipelines."""
