#!/bin/sh
# Gives Temporal and Surefoot a role each, and databases that the other cannot enter. Safe to repeat.
set -eu
export LC_ALL=C

# One password goes into a URL and the other into Temporal's YAML, and nothing escapes them on the way.
check() {
    case "$2" in
    "" | *[!A-Za-z0-9._~-]*)
        echo "$1 may hold only letters, digits and . _ ~ -. Make one with: openssl rand -hex 32" >&2
        exit 1
        ;;
    esac
}
check TEMPORAL_DB_PASSWORD "${TEMPORAL_DB_PASSWORD:-}"
check SUREFOOT_DB_PASSWORD "${SUREFOOT_DB_PASSWORD:-}"

psql --no-psqlrc --quiet --no-password --set ON_ERROR_STOP=1 --dbname postgres <<'SQL'
-- A statement that fails is otherwise logged, with its password.
SET log_min_error_statement = panic;
\getenv temporal_password TEMPORAL_DB_PASSWORD
\getenv surefoot_password SUREFOOT_DB_PASSWORD

SELECT format('CREATE ROLE %I', name) FROM unnest(ARRAY['temporal', 'surefoot']) AS name
WHERE name NOT IN (SELECT rolname FROM pg_roles) \gexec
ALTER ROLE temporal LOGIN PASSWORD :'temporal_password';
ALTER ROLE surefoot LOGIN PASSWORD :'surefoot_password';

SELECT format('CREATE DATABASE %I OWNER %I', name, owner)
FROM (VALUES ('temporal', 'temporal'), ('temporal_visibility', 'temporal'), ('surefoot', 'surefoot')) AS wanted (name, owner)
WHERE name NOT IN (SELECT datname FROM pg_database) \gexec
REVOKE ALL ON DATABASE temporal, temporal_visibility, surefoot FROM PUBLIC;

-- Only a superuser may add pgvector.
\connect surefoot
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS vector;
SQL
echo "The databases are ready."
