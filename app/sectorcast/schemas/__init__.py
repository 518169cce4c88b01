"""Request and response types of the HTTP API. They depend on msgspec and the standard library only."""
