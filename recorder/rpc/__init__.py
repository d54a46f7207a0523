"""JSON-RPC over ZeroMQ: the protocol, the keys and the client."""
