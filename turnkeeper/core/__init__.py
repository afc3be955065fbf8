"""The rules. Nothing here reads a clock, a file or Temporal: facts and the time are passed in."""
