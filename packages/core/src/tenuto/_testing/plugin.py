"""The pytest plugin. It imports nothing of Tenuto or the SDK until a test asks for it."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tenuto._testing.environment import TemporalEnv


@pytest.fixture
def temporal_env(request: pytest.FixtureRequest) -> Iterator["TemporalEnv"]:
    """A real Temporal server and the app's real worker, in a namespace of the test's own."""
    from tenuto._testing.environment import TemporalEnv

    for database in ("transactional_db", "db"):  # Set up first, so torn down last.
        if database in request.fixturenames:
            request.getfixturevalue(database)
    try:
        temporal = request.getfixturevalue("temporal_app")
    except pytest.FixtureLookupError as error:
        if error.argname != "temporal_app":
            raise
        temporal = None
    with TemporalEnv(temporal) as environment:
        yield environment


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Report a bug in the worker as the test's failure, and not as a teardown error."""
    environment = getattr(item, "funcargs", {}).get("temporal_env")
    try:
        yield
    finally:
        if environment is not None:
            environment._finish()
