"""A Model Context Protocol server: a thin caller of the SDK, with none of the owner's powers."""
