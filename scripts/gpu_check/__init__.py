"""Tests and times a bundle of Ringlet on a GPU, carries on past failures, and writes one report."""
