"""Surefoot's own database, SQLite or PostgreSQL. Its modules import SQLAlchemy, so import them on use."""
