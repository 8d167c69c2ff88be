"""Names that Python has had since 3.11. The runtime takes them from here, since it also runs on 3.10."""

import sys

__all__ = ["UTC", "Self", "StrEnum"]

if sys.version_info >= (3, 11):
    from datetime import UTC
    from enum import StrEnum
    from typing import Self
else:
    from datetime import timezone
    from enum import Enum
    from typing import TYPE_CHECKING, Any

    UTC = timezone.utc

    if TYPE_CHECKING:
        from typing_extensions import Self
    else:
        Self = Any

    class StrEnum(str, Enum):
        __str__ = str.__str__
