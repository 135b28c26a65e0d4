"""The synchronisation protocol: framing, messages, the server and its serial link."""
