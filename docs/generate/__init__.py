"""Writes the reference pages from the definitions: python -m docs.generate"""
