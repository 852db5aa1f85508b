"""Replaces complex numbers, and 64-bit integers where a target lacks them, by pairs of tensors."""

from stepwell.passes.legalise.sweep import LegaliseTypes

__all__ = ["LegaliseTypes"]
