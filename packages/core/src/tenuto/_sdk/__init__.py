"""Every use of the SDK's private names. They are looked for before any is used."""

from tenuto._sdk.compatibility import require_private_names

require_private_names()
