"""A user's program, which CI builds with PyInstaller. With arguments, it is the `howold` command."""

import sys

import howold

if sys.argv[1:]:
    from howold.__main__ import main

    main()

for picture in ("photo.jpg", "photo.heic"):
    assert len(howold.estimate(picture)) == 1 and howold.check(picture, over=18)
assert [row["status"] for row in howold.estimate("photos.zip").to_records()] == ["ok", "ok"]
assert [row["decision"] for row in howold.check("photos.zip", over=18).to_records()] == ["over", "over"]
