"""Serve downloads of MNIST from the bundled data."""

import email
import io
import urllib.request
import urllib.response
from typing import Any

import numpy as np

from tf1_mnist.datasets import discovery


def create_keras_archive(*_: Any, **__: Any) -> io.BytesIO:
    """The contents of Keras's mnist.npz. Its checksum differs, so this replaces Keras's `get_file`."""
    x_train, y_train, x_test, y_test = discovery.load_bundled()[:4]
    np.savez(archive := io.BytesIO(), x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    return io.BytesIO(archive.getvalue())


def install_url_hook() -> None:
    """`urlopen` and `urlretrieve` both go through `OpenerDirector.open`."""
    open_url = urllib.request.OpenerDirector.open

    def open_bundled(opener: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        url = getattr(request, "full_url", request)
        if not (path := discovery.find_bundled_file(url)):
            return open_url(opener, request, *arguments, **options)
        headers = email.message_from_string(f"Content-Length: {path.stat().st_size}")
        return urllib.response.addinfourl(io.BytesIO(path.read_bytes()), headers, url, 200)

    urllib.request.OpenerDirector.open = open_bundled  # type: ignore[method-assign, assignment]
