"""Pairing predicted pixels with true ones, on the host or on a device."""
