"""The framework modules that a recording hooks, each by its own name, as soon as it is imported."""

from everycall._runtime.imports import Installer

INSTALLERS: dict[str, Installer] = {}
