"""Congestion and balance: healthy links that still do not carry what they could."""

from gdrwatch.diagnosis.congestion import balance, pressure

RECORDERS = balance.RECORDERS
RULES = (*pressure.RULES, *balance.RULES)
