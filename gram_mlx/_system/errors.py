"""The public errors and warnings. Each is a subclass of a built-in one."""


class ModelFileError(ValueError):
    """The file is not a model that this release can open."""


class FileChangedError(ModelFileError):
    """Saving would undo what another program has written to the file."""


class EncoderError(ValueError):
    """An encoder cannot be found or loaded, or its vectors cannot be used."""


class InputWarning(UserWarning):
    """The examples were read, but perhaps not as they were meant."""
