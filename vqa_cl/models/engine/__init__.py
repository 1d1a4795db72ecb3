"""The CLEVR execution engine."""
