"""Steps in a browser. With SCREENSHOTS=DIR, `look` saves each page there."""

import os

from scripts.processes import wait_until


def look(page, name):
    """It fits a phone's screen."""
    folder = os.environ.get("SCREENSHOTS")
    for width in (390, 1200):
        page.set_viewport_size({"width": width, "height": 820})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        for scheme in ("dark", "light") if folder else ():
            page.emulate_media(color_scheme=scheme)
            page.screenshot(
                path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True, animations="disabled"
            )


def follow(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def reload_until(page, text):
    wait_until(
        lambda: page.reload() and text in page.inner_text("body"), lambda: page.inner_text("body")
    )
