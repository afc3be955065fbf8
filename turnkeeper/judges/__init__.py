"""The judges of a Turn's work. Each looks at one commit, and gives a pass or a failure with feedback."""
