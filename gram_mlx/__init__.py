"""Learn new classes at any time, and always equal the ridge fit on all the data at once."""

__version__ = "0.1.0"
