"""What a comparison finds, in plain sentences, and the criteria that it is judged by."""
