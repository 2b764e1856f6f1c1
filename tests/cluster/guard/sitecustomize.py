"""Makes every Python process of a test refuse, and record, a socket that would leave loopback."""

import os
import sys
from pathlib import Path


def keep_to_loopback(event, arguments):
    is_addressed = event in ("socket.connect", "socket.bind", "socket.sendto")
    if is_addressed and isinstance(to := arguments[1], tuple) and to[0] not in ("127.0.0.1", "::1"):
        with Path(os.environ["STRAY_SOCKETS"]).open("a") as file:
            print(event, to, file=file)
        raise PermissionError(f"{to} is not loopback")


sys.addaudithook(keep_to_loopback)
