"""What a user writes an agent with.

A public class keeps the engine's data in a dunder attribute, as pydantic does, so that it is not public API. Other
packages read that data through functions: `implementation_of(tool)`, `config_of(agent)` and `spec_of(agent)`.
"""
