"""Image features that users already hold."""
