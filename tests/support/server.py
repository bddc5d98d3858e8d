"""A real `hangtag serve` on loopback, in this process."""

import threading
from contextlib import contextmanager

from hangtag.shared.settings import Settings
from hangtag.web.server import create_app, listen, server_for, url_of


@contextmanager
def serving(location=None, **settings):
    """Yields the base URL. With `no_photos=True` no model loads until a photo is searched by."""
    loaded = Settings.load(results=location, **settings)
    server = server_for(create_app(loaded.results, loaded))
    with listen("127.0.0.1", 0, loaded.token) as listener:
        url, thread = url_of(listener), threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield url
        finally:
            while thread.is_alive() and not server.started:  # or it would skip its shutdown
                thread.join(0.01)
            server.should_exit = True
            thread.join()
