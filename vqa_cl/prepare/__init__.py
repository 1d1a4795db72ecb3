"""From users' files to questions and features in the cache."""
