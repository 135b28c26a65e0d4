"""Signal quality, risk level, rhythm classification, alarms and episodes."""
