"""Child processes: how they are supervised, confined and logged, and what environment they get."""
