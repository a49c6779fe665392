"""Gunicorn's settings for localstripe, whose own command listens on every interface."""

import builtins
import os
from typing import Any

wsgi_app = "localstripe.server:app"
worker_class = "aiohttp.GunicornWebWorker"
loglevel = "warning"
control_socket_disable = True

# It saves its records to one fixed path, which would overwrite those of any other localstripe.
_SAVED_TO = "/tmp/localstripe.pickle"
_open = builtins.open


def _open_elsewhere(file: Any, *arguments: Any, **options: Any) -> Any:
    return _open(os.devnull if file == _SAVED_TO else file, *arguments, **options)


builtins.open = _open_elsewhere
