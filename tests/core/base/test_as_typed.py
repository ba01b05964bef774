from datetime import timedelta

import pytest

import tenuto
from tenuto._definitions.activities import spec_of


def declared(**options):
    return spec_of(tenuto.activity(name="work", **options)(lambda: None))


@pytest.mark.parametrize(
    ("typed", "seconds"),
    {"30s": 30, "5m": 300, " 45\r": 45, "1h30m": 5400, "1.5 Hours": 5400, "250ms": 0.25}.items(),
)
def test_a_duration_is_the_same_in_a_variable_and_in_an_option(monkeypatch, typed, seconds):
    monkeypatch.setenv("TEMPORAL_RPC_TIMEOUT", typed)
    assert tenuto.Temporal()._application.settings.rpc_timeout == timedelta(seconds=seconds)
    option = declared(start_to_close_timeout=typed).option("start_to_close_timeout")
    assert option == timedelta(seconds=seconds)


@pytest.mark.parametrize("typed", ["", "01:30", "1M", "1 month", "-5s", "5m or so", "1h30", "1,5h"])
def test_a_duration_that_would_be_a_guess_is_refused(typed):
    with pytest.raises(TypeError, match='text such as "30s"'):
        declared(start_to_close_timeout=typed)


@pytest.mark.parametrize(
    ("typed", "rate"),
    {
        "10/min": 1 / 6,
        "864/d": 0.01,
        "3 per second": 3,
        "30/5m": 0.1,
        "36 an hour": 0.01,
        2: 2,
    }.items(),
)
def test_rates(typed, rate):
    assert declared(rate_limit=typed).behaviour.rate_limit == pytest.approx(rate)


@pytest.mark.parametrize("typed", ["mail,slow", "mail, slow,\r", "mail slow", '["mail", "slow"]'])
def test_lists_choices_and_flags_in_variables(monkeypatch, typed):
    given = {"QUEUES": typed, "MODULES": typed, "IN_TESTS": "Inline", "TLS": "true\r"}
    for name, value in (given | {"DEV_SERVER": "True ", "CONCURRENCY": "4\r"}).items():
        monkeypatch.setenv(f"TEMPORAL_{name}", value)
    settings = tenuto.Temporal()._application._load_settings()
    assert [*settings.queues] == [*settings.modules] == ["mail", "slow"]
    assert (settings.in_tests, settings.tls, settings.dev_server) == ("inline", True, True)
