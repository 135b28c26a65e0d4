"""The Holter report: key findings, charts, ECG strips and the HTML page."""
