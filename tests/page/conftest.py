import pytest

from tests.support.components import program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def visit(tab):
    """Opens a URL. The test fails if the page complains, opens a dialog or asks for anything else."""
    visited, surprises = set(), []
    listeners = {
        "console": lambda message: surprises.append(message.text),
        "dialog": lambda dialog: (surprises.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url in visited or surprises.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(url, width=1280, scheme="light"):
        visited.add(f"{url}/")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        assert tab.goto(f"{url}/").status == 200
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not surprises
