"""A Model Context Protocol server. It only calls the SDK, and cannot answer a Gate or change a Goal's settings."""
