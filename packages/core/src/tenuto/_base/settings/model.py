"""The one model of an app's settings."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    PlainValidator,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from temporalio import client, worker
from temporalio.converter import DataConverter, StorageDriver
from temporalio.service import TLSConfig

from tenuto._base.durations import Duration
from tenuto._base.errors import suggest
from tenuto._base.settings.fields import (
    Address,
    Keys,
    Modules,
    Name,
    Seconds,
    as_a_word,
    from_json,
    listed,
    one_or_more,
    options_of,
    parse_address,
    unquoted,
)

_SHARED_OPTIONS = ("plugins", "interceptors")
_OWN_CLIENT_OPTIONS = ("target_host", "namespace", "api_key", "tls", "data_converter", "lazy")
_OWN_WORKER_OPTIONS = (
    "client",
    "task_queue",
    "workflows",
    "activities",
    "unsandboxed_workflow_runner",
)

ClientOptions = Annotated[
    dict[str, Any],
    PlainValidator(
        options_of(client.ClientConnectConfig, but=(*_OWN_CLIENT_OPTIONS, *_SHARED_OPTIONS))
    ),
]
WorkerOptions = Annotated[
    dict[str, Any],
    PlainValidator(options_of(worker.WorkerConfig, but=(*_OWN_WORKER_OPTIONS, *_SHARED_OPTIONS))),
]


class SettingsArguments(TypedDict, total=False):
    """The keyword arguments of `Temporal`. docs/settings.md explains each."""

    address: str | None
    namespace: str | None
    api_key: str | Callable[[], str] | None
    tls: bool | TLSConfig | None
    profile: str | None
    task_queue: str
    modules: str | ModuleType | Sequence[str | ModuleType]
    guarded_modules: str | Sequence[str]
    container: object
    database: object
    activity_defaults: Mapping[str, object]
    hooks: object
    keep_failed_jobs: Duration
    fairness_key: str | None
    searchable_context: Sequence[str] | str
    in_tests: Literal["record", "inline", "connect"] | None
    concurrency: int
    queues: Mapping[str, Mapping[str, Any]] | Sequence[str] | str
    rpc_timeout: Duration
    graceful_shutdown_timeout: Duration
    encryption_keys: Mapping[str, str] | None
    encryption_key_id: str | None
    payload_storage: str | Path | StorageDriver | None
    dev_server: bool
    ui_url: str | None
    data_converter: DataConverter
    plugins: Sequence[client.Plugin | worker.Plugin]
    interceptors: Sequence[client.Interceptor | worker.Interceptor]
    client_options: Mapping[str, Any]
    worker_options: Mapping[str, Any]


class QueueSettings(BaseModel):
    """The settings that a single queue may have of its own."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, defer_build=True)

    concurrency: PositiveInt = 20
    graceful_shutdown_timeout: Seconds = timedelta(seconds=25)
    worker_options: WorkerOptions = Field(default={}, repr=False)


class Settings(QueueSettings):
    address: Annotated[Address, PlainValidator(parse_address)] | None = None
    namespace: Name | None = None
    api_key: Any = Field(default=None, repr=False)
    tls: Any = Field(default=None, repr=False)
    profile: Name | None = None
    task_queue: Name = "default"
    modules: Modules = ()
    guarded_modules: Modules = ()
    container: Any = Field(default=None, repr=False)
    database: Any = Field(default=None, repr=False)
    activity_defaults: Annotated[dict[str, Any], BeforeValidator(from_json)] = {}
    hooks: Annotated[tuple[Any, ...], BeforeValidator(one_or_more)] = ()
    keep_failed_jobs: Seconds = timedelta(days=30)
    fairness_key: Name | None = None
    searchable_context: Annotated[tuple[Name, ...], BeforeValidator(listed)] = ()
    in_tests: Annotated[Literal["record", "inline", "connect"], BeforeValidator(as_a_word)] = (
        "record"
    )
    queues: dict[Name, QueueSettings] = {}
    rpc_timeout: Seconds = timedelta(seconds=10)
    encryption_keys: Keys = Field(default={}, repr=False)
    encryption_key_id: Name | None = None
    payload_storage: Any = Field(default=None, repr=False)
    dev_server: Annotated[bool, BeforeValidator(as_a_word)] = False
    ui_url: Name | None = None
    data_converter: InstanceOf[DataConverter] | None = Field(default=None, repr=False)
    plugins: tuple[Any, ...] = Field(default=(), repr=False)
    interceptors: tuple[Any, ...] = Field(default=(), repr=False)
    client_options: ClientOptions = Field(default={}, repr=False)

    def for_queue(self, queue: str) -> QueueSettings:
        own = self.queues.get(queue, QueueSettings())
        values = {name: getattr(own, name) for name in own.model_fields_set}
        values["worker_options"] = self.worker_options | own.worker_options
        return self.model_copy(update=values)

    @field_validator("api_key")
    @classmethod
    def _text_or_callable(cls, value: object) -> object:
        if isinstance(value, str):
            return unquoted(value, is_secret=True)
        if not callable(value):
            raise ValueError("must be text, or a callable that returns it")
        return value

    @field_validator("payload_storage")
    @classmethod
    def _place_or_driver(cls, value: object) -> object:
        if not isinstance(value, str | Path | StorageDriver):
            raise ValueError("must be a directory, a storage's alias or the SDK's StorageDriver")
        if isinstance(value, str) and "://" in value:
            raise ValueError("can't be a URL. For a bucket, give a storage's alias or a driver")
        return unquoted(value) if isinstance(value, str) else value

    @field_validator("tls")
    @classmethod
    def _flag_or_config(cls, value: object) -> object:
        try:
            return (
                value
                if isinstance(value, TLSConfig)
                else TypeAdapter(bool).validate_python(as_a_word(value))
            )
        except ValidationError:
            raise ValueError("must be true, false or a temporalio.service.TLSConfig") from None

    @field_validator("rpc_timeout")
    @classmethod
    def _not_zero(cls, value: timedelta) -> timedelta:
        if not value:
            raise ValueError("must be more than zero")
        return value

    @field_validator("keep_failed_jobs")
    @classmethod
    def _within_a_century(cls, value: timedelta) -> timedelta:
        if value > timedelta(days=36_525):
            raise ValueError("must be at most 100 years")
        return value

    @field_validator("ui_url")
    @classmethod
    def _web_address(cls, value: str) -> str:
        if not value.startswith(("http://", "https://")):
            raise ValueError("must begin with http:// or https://")
        return value.rstrip("/")

    @field_validator("plugins", "interceptors")
    @classmethod
    def _of_the_sdk(cls, values: tuple[Any, ...], info: Any) -> tuple[Any, ...]:
        kinds = {
            "plugins": (client.Plugin, worker.Plugin),
            "interceptors": (client.Interceptor, worker.Interceptor),
        }[info.field_name]
        for value in values:
            if not isinstance(value, kinds):
                raise ValueError(f"must hold instances of the SDK's {kinds[0].__name__}: {value!r}")
        return values

    @field_validator("queues", mode="before")
    @classmethod
    def _by_queue(cls, value: Any) -> Any:
        value = listed(value)
        if isinstance(value, list | tuple | set):
            return {name: {} for name in value}
        if not isinstance(value, Mapping) or not all(
            isinstance(v, Mapping) for v in value.values()
        ):
            raise ValueError("must map each queue to its settings: {'mail': {'concurrency': 4}}")
        queues = {
            queue: {str(name).lower(): setting for name, setting in own.items()}
            for queue, own in value.items()
        }
        for queue, own in queues.items():
            for name in own.keys() - QueueSettings.model_fields.keys():
                nearest = suggest(name, QueueSettings.model_fields)
                raise ValueError(f"gives {queue!r} the unknown setting {name!r}. {nearest}")
        return queues

    @model_validator(mode="after")
    def _has_one_encrypting_key(self) -> Self:
        key_id, keys = self.encryption_key_id, self.encryption_keys
        if key_id is None and len(keys) > 1:
            raise ValueError(f"encryption_key_id must say which of {', '.join(keys)} encrypts")
        if key_id is not None and key_id not in keys:
            raise ValueError(f"encryption_key_id {key_id!r} is not among the encryption_keys")
        return self

    @model_validator(mode="after")
    def _has_one_storage(self) -> Self:
        if self.payload_storage and self.data_converter and self.data_converter.external_storage:
            raise ValueError("payload_storage and the data_converter's external_storage conflict")
        return self
