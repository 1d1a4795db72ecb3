"""Augmented samples that the KDDAug repository made."""
