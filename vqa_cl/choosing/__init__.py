"""From a judge's verdicts to the rows that are worth training on, and those to check."""
