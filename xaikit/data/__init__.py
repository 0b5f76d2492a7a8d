"""The user's tables: reading them, describing their features and sampling their rows."""
