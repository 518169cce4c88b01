"""ASGI middleware: request logging, authentication, body buffering, shared polls and concurrency limits."""
