"""Published data sets as they ship."""
