"""The web pages of `turnkeeper ui`. They are rendered on the server, and only call the SDK."""
