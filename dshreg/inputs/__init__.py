"""The files that people write, parsed once into frozen dataclasses."""
