"""Internal utilities with no knowledge of ECG."""
