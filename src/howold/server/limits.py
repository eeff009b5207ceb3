"""What one server takes on. Needs no extra, so that the command's help can show it."""

from dataclasses import dataclass

from howold.media.formats import MAX_PIXELS

MEGA = 10**6


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 64 * MEGA
    """The maximum size of one request. A 200-megapixel JPEG takes about 40 MB."""
    uploads_held: int = 16
    """All pending requests together may hold this many times `upload_bytes`."""
    pixels: int = MAX_PIXELS
    large_pixels: int = 26 * MEGA
    """Larger pictures take turns, since each may need 10 bytes a pixel."""
    waiting: int = 64
    """Requests that may wait for a worker."""
    clips_waiting: int = 4
    """Clips that may wait while another is read."""
    clip_time: float = 60
    """Seconds of work after which a clip is refused. Neither its size nor its stated length bounds that work."""
    upload_patience: float = 20
    """Seconds for which an upload may stall."""
