"""The record: events, the tables derived from them, and the one door through which both change."""
