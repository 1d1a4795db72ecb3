"""One way to read questions, annotations and predictions.

`opening` turns any file into a `Table`, and `fields` says what its columns mean.
"""
