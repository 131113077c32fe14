import pytest


@pytest.fixture(scope="package")
def chromium():
    from harness.browser import Browser

    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(chromium):
    """A test fails if the page threw an error or broke its own policy."""
    yield chromium
    complaints = chromium.complaints()
    chromium.open("about:blank")
    assert complaints == []
