import pytest

from tests.support.browser import browser, open_page  # noqa: F401
from tests.support.operator import Operator


@pytest.fixture
def operator(service):
    return Operator(service)


@pytest.fixture
def open_ops_page(open_page, operator):  # noqa: F811
    """Opens a page, and fails the test on a CSP violation or a request to another host."""
    violations = []

    def open_ops_page(path, **options):
        page = open_page(
            http_credentials=dict(zip(("username", "password"), operator.login, strict=True)), **options
        )
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and violations.append(message.text),
        )
        page.on(
            "request", lambda request: request.url.startswith(operator.url) or violations.append(request.url)
        )
        page.goto(operator.url + path)
        return page

    yield open_ops_page
    assert violations == []
