"""`--agent gemini`: Gemini CLI, through its mode for the Agent Client Protocol."""

from turnkeeper.agents.adapter import Adapter, Footprint, Login

ADAPTER = Adapter(
    name="gemini",
    launcher=f"{__name__}.launcher",
    oldest_version=(0, 72),
    reports="tokens",
    login=Login((), "gemini", ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI")),
    footprint=Footprint(
        state=("$GEMINI_CLI_HOME/.gemini",),
        credentials=("$GEMINI_CLI_HOME/.gemini/oauth_creds.json", "$GEMINI_CLI_HOME/.gemini/gemini-credentials.json"),
        variable_defaults={"GEMINI_CLI_HOME": "~"},
        instructions=("GEMINI.md",),
    ),
    mcp_command="gemini mcp add turnkeeper turnkeeper mcp",
)
