"""Errors that the user can mend. The command prints each as one line."""


class DetectorError(Exception):
    """The message names the cause, the place and what to do."""


class SettingsError(DetectorError, ValueError):
    """A setting is unknown, out of range or at odds with another."""


class InputError(DetectorError, ValueError):
    """The input as a whole can't be used. One bad record is a `Reject` instead."""


class StateError(DetectorError, ValueError):
    """Stored state is damaged, locked, or doesn't fit the input or the settings."""
