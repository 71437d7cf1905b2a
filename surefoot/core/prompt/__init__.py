"""Builds the packet, which is all that the model is shown for one decision. Start at `packet.py`.

Clients rebuild the packets of old runs and compare their digests, so the text that these modules write must not change.
"""
