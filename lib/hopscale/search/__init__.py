"""The nearest nodes by cosine."""
