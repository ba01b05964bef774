"""Each injected parameter of each activity, matched with what provides it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from inspect import Parameter

from tenuto._base.errors import ConfigurationError
from tenuto._base.problems import Problem
from tenuto._base.settings.fields import import_setting
from tenuto._definitions.records import ActivityRecord
from tenuto._definitions.signatures import INJECTED, Signature, marker_of
from tenuto._injection.dependencies import Dependency, Resolver, Source
from tenuto._injection.protocol import Injector, InjectorSource


@dataclass
class Needs:
    """One activity's dependencies, by parameter."""

    constructor: dict[str, Dependency] = field(default_factory=dict)
    function: dict[str, Dependency] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Dependency]:
        yield from self.constructor.values()
        yield from self.function.values()


class Wiring(Resolver):
    def __init__(
        self, activities: Iterable[ActivityRecord], container: object, frameworks: Source
    ) -> None:
        self._sources = [*_container_sources(container), frameworks]
        self.problems: list[Problem] = []
        self.needs = {
            record.name: Needs(
                self._wire(record, record.constructor), self._wire(record, record.signature)
            )
            for record in activities
        }

    def resolve(self, parameter: Parameter) -> Dependency:
        for source in self._sources:
            if dependency := source.dependency(parameter, self):
                return dependency
        marker = marker_of(parameter)
        if marker is INJECTED:
            fix = "Add a marker in Annotated, or set container to a tenuto.Injector."
        elif type(marker).__module__.startswith("fastapi"):
            fix = "Depends(...) needs the app's tenuto_fastapi.Temporal, bound to its FastAPI app."
        else:
            fix = "Set container to the app's dependency-injector container."
        raise ConfigurationError(f"nothing provides it. {fix}")

    def _wire(self, record: ActivityRecord, signature: Signature | None) -> dict[str, Dependency]:
        wired = {}
        for parameter in signature.injected if signature else ():
            try:
                wired[parameter.name] = self.resolve(parameter)
                found = list(wired[parameter.name].problems(threaded=not record.declared.is_async))
            except ConfigurationError as error:
                found = [Problem("E007", str(error))]
            place = f"The activity {record.where}, parameter {parameter.name!r}"
            self.problems += [Problem(p.code, f"{place}: {p.message}") for p in found]
        return wired


def _container_sources(setting: object) -> list[Source]:
    container = import_setting(setting, "container")
    if container is None:
        return []
    if isinstance(container, type):
        raise ConfigurationError(
            f"container must be the app's configured instance, not the class {container.__name__}."
        )
    if any(base.__module__ == "dependency_injector.containers" for base in type(container).__mro__):
        from tenuto._injection.di import ContainerSource

        return [ContainerSource(container)]
    if isinstance(container, Injector):
        return [InjectorSource(container)]
    raise ConfigurationError(
        "container must be a dependency-injector container or a tenuto.Injector, "
        f"and is a {type(container).__name__}."
    )
