"""The setting `searchable_context`. One attribute holds all keys, since a server has few."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote

from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

ATTRIBUTE = SearchAttributeKey.for_keyword_list("TenutoContext")
_LONGEST_VALUE = 200
_THE_SERVERS_OWN = ("Temporal", "BuildIds", "BinaryChecksums")


def tag(key: str, value: object) -> str:
    """One entry of the attribute. It is percent-encoded, since some characters can't be matched."""
    text = quote(str(value), safe="@:+ ", errors="surrogatepass")
    if len(text) > _LONGEST_VALUE:
        text = f"sha256/{hashlib.sha256(text.encode()).hexdigest()}"
    return f"{quote(key, safe='')}={text}"


def with_tags(attributes: Any, context: Mapping[str, object], keys: Collection[str]) -> Any:
    """A start's search attributes, in either of the SDK's forms, with the context's added."""
    tags = [tag(key, context[key]) for key in keys if context.get(key) is not None]
    if not tags:
        return attributes
    if isinstance(attributes, Mapping):
        return {**attributes, ATTRIBUTE.name: tags}
    return (attributes or TypedSearchAttributes.empty).updated(SearchAttributePair(ATTRIBUTE, tags))


def of_the_app(attributes: TypedSearchAttributes) -> TypedSearchAttributes:
    """A run's search attributes, without those that the server and the SDK set."""
    own = [pair for pair in attributes if not pair.key.name.startswith(_THE_SERVERS_OWN)]
    return TypedSearchAttributes(own)
