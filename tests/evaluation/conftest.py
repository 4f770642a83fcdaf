from cli.conftest import cli, photos, tiny_dino, vectors  # noqa: F401
