"""The HTTP interface: routing, access control, and the encoding of requests and responses."""
