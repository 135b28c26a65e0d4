"""The journal on the host: record decoding, summaries and the synchronisation client."""
