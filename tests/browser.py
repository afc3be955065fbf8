"""Headless Chromium from PATH, which reaches out to nothing by itself."""

import shutil
from contextlib import contextmanager

from harness import PATIENCE
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]


@contextmanager
def browser_page(**context):
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert program, "These tests need Chromium on PATH. On Debian: apt-get install chromium"
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page = browser.new_context(**context).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        yield page
        browser.close()
