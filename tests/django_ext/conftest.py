import pytest

from tenuto_django import temporal as of_the_project


@pytest.fixture(autouse=True)
def _migrated(database):
    """Every test here may use the ORM."""


@pytest.fixture
def temporal(configure):
    return of_the_project


@pytest.fixture
def worker(temporal):
    with temporal.worker() as running:
        yield running
