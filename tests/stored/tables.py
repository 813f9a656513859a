"""A hub's tables from outside, on either store."""

import contextlib
import sqlite3
from pathlib import Path

from harness import Cluster, psql


def sql(database, statement):
    """Runs a statement on a file or at a URL, and returns its rows, with `|` between the columns."""
    if not isinstance(database, Path):
        return psql(statement, database).splitlines()
    with contextlib.closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        return ["|".join(map(str, row)) for row in connection.execute(statement)]


def databases(hub):
    return [hub.database_url] if isinstance(hub, Cluster) else sorted(hub.folder.glob("*.db"))


def tables(hub):
    """The name of each table, with its database."""
    listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if isinstance(hub, Cluster):
        listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    return {name: database for database in databases(hub) for name in sql(database, listing)}


def layout(hub):
    """Every column and index."""
    listing = """SELECT m.name, c.name, c.type FROM sqlite_master m, pragma_table_info(m.name) c
        UNION SELECT m.name, c.name, c.seqno FROM sqlite_master m, pragma_index_info(m.name) c"""
    if isinstance(hub, Cluster):
        listing = """SELECT concat_ws(' ', table_name, column_name, data_type) FROM information_schema.columns
            WHERE table_schema = 'public' UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'"""
    return {row for database in databases(hub) for row in sql(database, listing)}


def empty(hub):
    """Leaves a stopped hub with no tables."""
    if isinstance(hub, Cluster):
        psql("SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public", hub.database_url)
    else:
        for path in hub.folder.iterdir():
            path.unlink()
