"""The HTTP API and its web page. A request passes through: access, uploads, workers, api."""
