"""Pictures in, drawings out."""

from howold.media.picture import Picture, Source, open_picture

__all__ = ["Picture", "Source", "open_picture"]
