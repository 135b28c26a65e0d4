"""Signal processing: filters, QRS candidates and waveform measures."""
