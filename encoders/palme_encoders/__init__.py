"""Observations to tokens, and the layers that the decoder shares."""
