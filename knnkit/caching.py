"""An attribute that is computed on first need."""

import sys
from functools import cached_property as _locking  # noqa: TID251
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or sys.version_info >= (3, 12):
    cached_property = _locking
else:

    class cached_property(_locking):
        """Without Python 3.11's lock: a child that is forked while it is held would hang."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
