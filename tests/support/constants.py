"""Changing one of BullMQ's timers for a test."""

import importlib
import pkgutil

import oxherd_backends.bullmq


def set_bullmq_constant(monkeypatch, name, value):
    """In the module that defines it, and in each that has imported it."""
    found = pkgutil.walk_packages(oxherd_backends.bullmq.__path__, "oxherd_backends.bullmq.")
    # All are imported first, since one that is imported later would keep the changed value for good.
    modules = [importlib.import_module(each.name) for each in found]
    holders = [module for module in modules if hasattr(module, name)]
    assert holders, f"BullMQ's drivers have no {name}"
    for module in holders:
        monkeypatch.setattr(module, name, value)
