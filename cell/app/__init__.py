"""Commands, console and reports: thin, and the only code that prints."""
