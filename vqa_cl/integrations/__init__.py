"""Curricula in other people's training loops."""
