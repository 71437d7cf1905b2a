"""The record: each run's journal in the database, and the tables derived from it. Most modules import SQLAlchemy."""
