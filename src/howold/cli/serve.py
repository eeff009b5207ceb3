from pathlib import Path
from typing import Any

import click
from PIL import Image

from howold.cli.model_options import one_model_options
from howold.cli.options import detector_option
from howold.errors import needs_extra
from howold.models import load_model
from howold.progress import note
from howold.server.limits import MEGA, Limits


@click.command(context_settings={"show_default": True})
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Address to listen on. Other than loopback, it needs a token.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="Port to listen on; 0 takes any free port.")
@click.option(
    "--token",
    envvar="HOWOLD_TOKEN",
    show_envvar=True,
    help="The secret that callers must send. Prefer the variable: other users can see a command line.",
)
@click.option(
    "--max-upload",
    type=click.IntRange(1),
    default=Limits.upload_bytes // MEGA,
    metavar="MB",
    help="Maximum size of one request.",
)
@click.option(
    "--max-megapixels",
    type=click.IntRange(1, Limits.pixels // MEGA),
    default=Limits.pixels // MEGA,
    help="Maximum size of one picture, in megapixels.",
)
@click.option(
    "--max-clip-time",
    type=click.IntRange(1, 86_400),
    default=Limits.clip_time,
    metavar="SECONDS",
    help="Refuse a clip that takes longer than this to check.",
)
@detector_option
@one_model_options
def serve(
    host: str,
    port: int,
    token: str | None,
    max_upload: int,
    max_megapixels: int,
    max_clip_time: int,
    detector: str | None,
    model: str,
    **settings: Any,
) -> None:
    """Serve the HTTP API and the web page until Ctrl-C. No picture is kept or logged."""
    with needs_extra("serve"):
        import python_multipart  # noqa: F401 (Starlette would miss it only at the first upload)

        from howold.server.app import create_app
        from howold.server.listening import listen, server_for, url_of

    limits = Limits(upload_bytes=max_upload * MEGA, pixels=max_megapixels * MEGA, clip_time=max_clip_time)
    # A GIF takes memory as its header is read, before howold's own check. Pillow refuses at twice this.
    Image.MAX_IMAGE_PIXELS = limits.pixels // 2
    name = Path(model).name if Path(model).is_absolute() else model  # callers need not see this machine's folders
    with listen(host, port, has_token=token is not None) as listener:
        loaded = load_model(model, **settings)
        app = create_app(loaded, name, token, limits, detector=detector)
        note(f"Serving {url_of(listener)} with the API's description at /docs. Ctrl-C stops it.")
        if loaded.is_paid:
            note(f"Every face is sent to {name}, and may cost money.")
        server_for(app).run([listener])
