"""Pictures in, drawings out."""

from howold.media.picture import Picture
from howold.media.sources import Source, detached, open_picture

__all__ = ["Picture", "Source", "detached", "open_picture"]
