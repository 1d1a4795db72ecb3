"""From users' files to questions and features."""
