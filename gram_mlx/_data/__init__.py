"""From files, frames and lists to vectors. Nothing here knows of a model."""
