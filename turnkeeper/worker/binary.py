"""Finding or fetching the Temporal server's program."""

import shutil
from pathlib import Path

import platformdirs
lazy import rattler
lazy from rattler.exceptions import SolverError
lazy from temporalio.testing import WorkflowEnvironment

from turnkeeper.core.errors import Unavailable
from turnkeeper.core.text import one_line
from turnkeeper.logs import log
from turnkeeper.workspace.locks import locked

# Pinned, because the development server cannot upgrade its store.
VERSION = "1.7.0"


async def temporal_binary() -> Path:
    """Return the `temporal` program on PATH, or else the pinned version, which is downloaded on first use."""
    if found := shutil.which("temporal"):
        return Path(found).absolute()
    cache = platformdirs.user_cache_path("turnkeeper")
    binary = cache / f"temporal-{VERSION}"
    async with locked(cache / "download.lock"):
        if not binary.exists():
            log.warning("fetching the Temporal server, once", version=VERSION, into=str(cache))
            scratch = cache / "download"
            shutil.rmtree(scratch, ignore_errors=True)
            try:
                (await _download(scratch)).rename(binary)
            except Exception as error:
                raise Unavailable(
                    f"The Temporal server could not be fetched ({one_line(str(error))}). "
                    "Check the network, or put the temporal command on PATH."
                ) from error
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return binary


async def _download(scratch: Path) -> Path:
    """Install the program from conda-forge under `scratch`, and return its path."""
    try:
        gateway = rattler.Gateway(cache_dir=scratch / "index")
        records = await rattler.solve(
            ["conda-forge"],
            [f"temporalio-cli =={VERSION}"],
            gateway=gateway,
            virtual_packages=rattler.VirtualPackage.detect(),
        )
    except SolverError:  # conda-forge has no build for this platform.
        return await _download_by_sdk(scratch / "sdk")
    await rattler.install(records, scratch / "prefix", cache_dir=scratch / "packages", show_progress=False)
    return scratch / "prefix/bin/temporal"


async def _download_by_sdk(folder: Path) -> Path:
    """Have Temporal's SDK download the program, which it does only as part of starting a test server."""
    folder.mkdir(parents=True)
    async with await WorkflowEnvironment.start_local(
        download_dest_dir=str(folder), dev_server_download_version=f"v{VERSION}"
    ):
        return next(folder.iterdir())
