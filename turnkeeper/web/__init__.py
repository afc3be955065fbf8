"""The web page: server-rendered, and a thin caller of the SDK."""
