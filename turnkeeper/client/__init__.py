"""The SDK. The command line is a thin caller of it."""
