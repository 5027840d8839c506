"""Values as artifacts, and back."""
