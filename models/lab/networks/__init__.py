"""The classifiers that end each system."""
