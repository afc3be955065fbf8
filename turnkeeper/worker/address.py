"""Which Temporal the settings name, and where its UI is."""

from urllib.parse import quote

from temporalio.envconfig import ClientConfig, ClientConnectConfig

from turnkeeper.core.errors import BadInput
from turnkeeper.core.text import one_line
from turnkeeper.settings import Settings
from turnkeeper.worker.server import EmbeddedServer


def connect_config() -> ClientConnectConfig:
    """Read Temporal's own settings. If they have no `target_host`, the embedded server is to be used."""
    try:
        return ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise BadInput(f"Temporal's settings cannot be used: {one_line(str(error), 400)}") from None


def workflows_page(settings: Settings) -> str | None:
    """Return the address of the UI's list of workflows, if it is set or follows from the server's address."""
    config = connect_config()
    host, _, port = config.get("target_host", "").rpartition(":")
    if settings.temporal_ui:
        ui: str | None = settings.temporal_ui
    elif not port:
        ui = endpoint.ui if (endpoint := EmbeddedServer(settings).endpoint()) else None
    elif host.endswith((".tmprl.cloud", ".api.temporal.io")):
        ui = "https://cloud.temporal.io"
    else:  # Where a development server puts it.
        ui = f"http://{host}:{int(port) + 1000}" if host in ("localhost", "127.0.0.1") and port.isdecimal() else None
    namespace = config.get("namespace", "default") if port else "default"
    return ui and f"{ui}/namespaces/{quote(namespace, safe='')}/workflows"


def workflow_link(page: str | None, workflow_id: str) -> str | None:
    return page and f"{page}/{quote(workflow_id, safe='')}"
