"""The HTTP port against the gRPC port, and against LitServe."""
