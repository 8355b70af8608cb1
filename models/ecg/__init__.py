"""The streaming ECG analysis: samples in; beats, classes, rhythm and quality out."""
