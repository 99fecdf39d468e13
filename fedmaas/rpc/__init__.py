"""How roles reach each other: gRPC under mutual TLS, with the same health, metrics and logs."""
