"""The shap package, behind xaikit's protocol."""
