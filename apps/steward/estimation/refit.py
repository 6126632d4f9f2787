"""When a model that learns one record at a time should be fitted again."""

_GROWTH = 16
_LONGEST_GAP = 4096


class RefitSchedule:
    """Due after every record at first, then whenever they have grown by a sixteenth.

    So fitting costs little for each record, however many there are.
    """

    def __init__(self) -> None:
        self._records = 0
        self._due = 1

    def count(self) -> bool:
        """Count one more record, and say whether the fit is now out of date."""
        self._records += 1
        if self._records < self._due:
            return False
        self._due += min(1 + self._records // _GROWTH, _LONGEST_GAP)
        return True
