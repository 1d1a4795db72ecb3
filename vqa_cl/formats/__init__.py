"""The only code that knows outside file formats."""
