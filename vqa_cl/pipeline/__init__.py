"""Whole jobs, put together from stages."""
