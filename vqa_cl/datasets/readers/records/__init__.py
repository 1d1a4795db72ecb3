"""One way to read questions, annotations and predictions.

`containers` turns any file into a `Table`. `fields` says what its columns mean, and `benchmarks`
what a benchmark does differently.
"""
