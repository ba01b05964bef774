"""What an extension for a web framework needs, beyond the names that an app uses.

docs/extensions.md builds one with these alone.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenuto.ext._exports import *  # noqa: F403
    from tenuto.ext._exports import __all__ as __all__
else:
    from tenuto._base.lazy_names import lazy_names as _lazy_names
    from tenuto.ext._homes import HOMES as _HOMES

    __all__, __getattr__, __dir__ = _lazy_names(globals(), _HOMES)
