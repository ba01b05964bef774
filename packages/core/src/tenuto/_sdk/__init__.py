"""Every use of the SDK's private names. They are looked for before they are used."""

from tenuto._sdk.compatibility import FOR_DECLARING, require_private_names

require_private_names(FOR_DECLARING)
