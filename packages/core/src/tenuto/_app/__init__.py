"""One app's settings, registry and connection."""

from tenuto._sdk.compatibility import require_private_names

require_private_names()
