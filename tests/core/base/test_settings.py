import base64
import traceback
from datetime import timedelta

import pytest
from temporalio.service import TLSConfig

import tenuto
from tenuto._base.settings.model import Settings, SettingsArguments

KEY = base64.b64encode(b"k" * 32).decode()


def app(**settings):
    return tenuto.Temporal(**settings)._application


@pytest.fixture
def variables(monkeypatch):
    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"TEMPORAL_{name}", str(value))

    return set_all


def test_the_defaults():
    endpoint, settings = app().endpoint, app().settings
    assert (str(endpoint.address), endpoint.namespace, endpoint.tls) == (
        "localhost:7233",
        "default",
        False,
    )
    assert (settings.task_queue, settings.concurrency, settings.dev_server) == (
        "default",
        20,
        False,
    )
    assert (settings.rpc_timeout.seconds, settings.graceful_shutdown_timeout.seconds) == (10, 25)


def test_the_typed_arguments_are_the_models_fields():
    assert SettingsArguments.__annotations__.keys() == Settings.model_fields.keys()


@pytest.mark.parametrize(
    ("typed", "address", "tls"),
    [
        ("temporal", "temporal:7233", False),
        (" temporal:7000/\n", "temporal:7000", False),
        ("http://temporal/", "temporal:7233", False),
        ("HTTPS://Temporal.example:443", "temporal.example:443", True),
        ("[::1]", "[::1]:7233", False),
    ],
)
def test_addresses_as_people_type_them(typed, address, tls, variables):
    explicit = app(address=typed).endpoint
    variables(ADDRESS=typed)
    for endpoint in (explicit, app().endpoint):
        assert (str(endpoint.address), endpoint.tls) == (address, tls)


def test_text_from_the_environment(variables):
    variables(
        RPC_TIMEOUT="30",
        DEV_SERVER="true",
        CONCURRENCY=" 4 ",
        MODULES="a.b, c",
        TLS="false",
        QUEUES='{"mail": {"CONCURRENCY": 2}}',
        ENCRYPTION_KEYS=f'{{"one": "{KEY}"}}',
        PORT="tcp://10.0.0.1:7233",
        DATABASE="postgres",
        TASK_QUEUE="",
    )
    settings = app().settings
    assert (settings.rpc_timeout, settings.dev_server, settings.tls) == (
        timedelta(seconds=30),
        True,
        False,
    )
    assert (settings.modules, settings.task_queue, settings.database) == (
        ("a.b", "c"),
        "default",
        None,
    )
    assert [settings.for_queue(queue).concurrency for queue in ("mail", "other")] == [2, 4]
    assert settings.encryption_keys == {"one": b"k" * 32}


def test_one_module_as_a_string():
    assert app(modules="shop.workflows").settings.modules == ("shop.workflows",)


@pytest.mark.parametrize("blank", ["", "  "])
def test_an_empty_api_key_is_no_key_and_implies_no_tls(variables, blank):
    variables(API_KEY=blank)
    for endpoint in (app().endpoint, app(api_key=blank).endpoint):
        assert (endpoint.api_key, endpoint.tls) == (None, False)


def test_an_api_key_implies_tls_unless_told_otherwise():
    assert app(api_key="k").endpoint.tls is True
    assert app(api_key="k", tls=False).endpoint.tls is False
    assert app(api_key="k", address="http://temporal").endpoint.tls is False


def test_explicit_over_variables_over_a_named_profile(variables, tmp_path):
    (tmp_path / "cli.toml").write_text(
        '[profile.default]\naddress = "unasked:1"\n'
        '[profile.prod]\naddress = "profile:1"\nnamespace = "profile"\napi_key = "profile"\n'
    )
    variables(CONFIG_FILE=tmp_path / "cli.toml")
    assert str(app().endpoint.address) == "localhost:7233"
    variables(PROFILE="prod", NAMESPACE="variable", API_KEY="variable")
    endpoint = app(api_key="explicit").endpoint
    assert (endpoint.address.host, endpoint.namespace, endpoint.api_key) == (
        "profile",
        "variable",
        "explicit",
    )
    with pytest.raises(tenuto.ConfigurationError, match="profile 'absent'"):
        _ = app(profile="absent").endpoint


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"adress": "x"}, "Unknown setting adress. Did you mean 'address'"),
        ({"address": "temporal:port"}, "address: needs a port from 1 to 65535"),
        ({"address": "temporal/ui"}, "address: must be HOST:PORT"),
        ({"address": "tcp://temporal"}, "address: .* scheme tcp://"),
        ({"address": 7233}, "address: must be text"),
        ({"address": "https://temporal", "tls": False}, "https://, but tls is off"),
        ({"address": "temporal.example", "dev_server": True}, "dev_server .* loopback"),
        ({"rpc_timeout": "soon"}, "rpc_timeout: must be zero or more seconds"),
        ({"rpc_timeout": 0}, "rpc_timeout: must be more than zero"),
        ({"concurrency": 0}, "concurrency: .*greater than 0"),
        ({"tls": "maybe"}, "tls: must be true, false or"),
        ({"modules": "shop/workflows.py"}, "modules.*dotted names"),
        ({"queues": {"mail": {"concurency": 2}}}, "Did you mean 'concurrency'"),
        ({"queues": {"mail": 2}}, "queues: must map each queue"),
        ({"worker_options": {"max_cached_workflow": 1}}, "Did you mean 'max_cached_workflows'"),
        ({"client_options": {"namespace": "x"}}, "client_options: must not hold 'namespace'"),
        ({"interceptors": [object]}, "interceptors: must hold instances"),
        (
            {"encryption_keys": {"a": "c2hvcnQ="}},
            r"encryption_keys\[a\]: must be 32 bytes .* has 5",
        ),
        ({"encryption_keys": {"a": KEY, "b": KEY}}, "encryption_key_id must say which of a, b"),
        ({"encryption_keys": {"a": KEY}, "encryption_key_id": "b"}, "'b' is not among"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(tenuto.ConfigurationError, match=message):
        _ = app(**settings).endpoint


def test_a_bad_variable_is_named_as_one(variables):
    variables(CONCURRENCY="many")
    with pytest.raises(tenuto.ConfigurationError, match="TEMPORAL_CONCURRENCY: .*valid integer"):
        app()


def test_a_missing_certificate_is_found_on_first_use_not_on_creation(variables):
    variables(TLS_CLIENT_CERT_PATH="absent.pem", TLS_CLIENT_KEY_PATH="absent.key")
    created = app()
    with pytest.raises(tenuto.ConfigurationError, match="absent.pem"):
        _ = created.endpoint


def test_secrets_never_print():
    secret = "hunter" + "2"
    good = app(
        api_key=secret,
        tls=TLSConfig(client_private_key=secret.encode()),
        encryption_keys={"a": KEY},
    )
    printed = f"{good.settings} {good.settings!r} {good.endpoint}"
    for bad in (
        {"encryption_keys": {"a": secret}},
        {"encryption_keys": secret},
        {"address": f"me:{secret}@host"},
        {"api_key": [secret]},
    ):
        with pytest.raises(tenuto.ConfigurationError) as caught:
            app(**bad)
        printed += "".join(traceback.format_exception(caught.value))
    assert secret not in printed
    assert "kkkk" not in printed


@pytest.mark.parametrize("name", ["TASK_QUEUE", "NAMESPACE", "ADDRESS", "PAYLOAD_STORAGE"])
@pytest.mark.parametrize("text", ['"shop"', "'shop'\r"])
def test_the_quotes_of_an_env_file_are_refused(variables, name, text):
    variables(**{name: text})
    with pytest.raises(tenuto.ConfigurationError, match=f"TEMPORAL_{name}: .*{text.strip()}"):
        app()


def test_a_quoted_key_is_refused_and_not_shown(variables):
    variables(API_KEY='"hunter2"')
    with pytest.raises(tenuto.ConfigurationError, match="TEMPORAL_API_KEY: .*quotes") as caught:
        app()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("line", ["api_key = hunter2", 'tls = "hunter2"'])
def test_a_profile_that_cant_be_read_is_not_shown(variables, tmp_path, line):
    (tmp_path / "cli.toml").write_text(f"[profile.prod]\n{line}\n")
    variables(CONFIG_FILE=tmp_path / "cli.toml")
    with pytest.raises(tenuto.ConfigurationError, match="line 2") as caught:
        _ = app(profile="prod").endpoint
    assert "hunter2" not in f"{caught.value} {caught.value.__context__}"


def test_a_duration_that_no_timedelta_holds_is_refused():
    with pytest.raises(tenuto.ConfigurationError, match="rpc_timeout"):
        tenuto.Temporal(rpc_timeout="1e30")
