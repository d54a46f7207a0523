"""JSON-RPC over ZeroMQ: the protocol, the server and the client."""
