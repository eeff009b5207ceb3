"""The failures that howold explains to its user."""


class HowoldError(Exception):
    """Something the user can put right; the message names the cause."""


class PictureError(HowoldError, ValueError):
    """An input cannot be read as a picture."""


class ModelError(HowoldError, ValueError):
    """A model is unknown or damaged, or cannot run on the device that was asked for."""
