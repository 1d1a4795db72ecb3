"""One file per outside format; no other code knows those formats."""
