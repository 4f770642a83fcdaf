"""From vectors to answers. Nothing here knows of input files or encoders."""
