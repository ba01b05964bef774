from dependency_injector import containers, providers

from shop.gateway import Gateway


class Container(containers.DeclarativeContainer):
    gateway = providers.ThreadSafeSingleton(Gateway)


container = Container()
