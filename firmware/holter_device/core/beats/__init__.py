"""Beat detection, morphology templates and beat classification."""
