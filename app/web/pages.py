def add_pages(*_: object) -> None:
    """The web app's pages."""
