"""What the commands and the console do. Jobs yield events and accept a stop."""
