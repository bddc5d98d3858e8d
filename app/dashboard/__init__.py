"""The queries and templates that the web app and the static report share."""
