"""Images in patient space, and their readers."""
