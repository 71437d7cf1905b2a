#!/bin/sh
# Brings Temporal's tables up to the version of this image. Safe to repeat. The SQL_* variables say where they are.
set -eu

migrate() {
    # On a database that already has a version, this changes nothing.
    temporal-sql-tool --db "$1" setup-schema -v 0.0
    temporal-sql-tool --db "$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}
migrate temporal temporal
migrate temporal_visibility visibility
echo "Temporal's tables are ready."
