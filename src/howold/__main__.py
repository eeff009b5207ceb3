"""Starts the command. With one photo nearly all of its time is start-up, hence the care over what happens when."""

import gc
import os
import sys


def main() -> None:
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or NumPy's idle threads spin on the cores that we need
    gc.disable()  # importing makes many objects and no garbage
    try:
        is_default = not any(word.startswith(("-m", "--model", "--ray")) for word in sys.argv[1:])
        if sys.argv[1:2] in (["estimate"], ["check"]) and is_default:
            from howold.network import bundled

            bundled("age", "cpu")  # loads while the rest is imported
        from howold.cli import commands
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()
    gc.enable()
    commands(prog_name="howold")


if __name__ == "__main__":
    main()
