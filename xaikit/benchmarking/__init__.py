"""Studies of explanation methods over many problems, with or without known truth."""
