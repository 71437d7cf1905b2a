#!/bin/sh
# Makes TEMPORAL_NAMESPACE, sets its retention, and adds Surefoot's search attribute. Safe to repeat.
set -eu

case "${RETENTION_DAYS:-}" in
"" | 0* | *[!0-9]* | ??????*)
    echo "RETENTION_DAYS is '${RETENTION_DAYS:-}'. Set it to a whole number of days, from 1 to 99999." >&2
    exit 1
    ;;
esac

ask() {
    temporal "$@" --namespace "$TEMPORAL_NAMESPACE" --command-timeout 20s
}

keep() {
    if ask operator namespace describe >/dev/null 2>&1; then
        ask operator namespace update --retention "${RETENTION_DAYS}d"
    else
        ask operator namespace create --retention "${RETENTION_DAYS}d"
    fi
}

# Temporal opens its port before it is ready, and takes some seconds to notice a change to a namespace.
patiently() {
    deadline=$(($(date +%s) + 120))
    until said=$("$@" 2>&1); do
        if [ "$(date +%s)" -ge "$deadline" ]; then
            echo "Cannot prepare the namespace $TEMPORAL_NAMESPACE: $said" >&2
            exit 1
        fi
        sleep 1
    done
}

patiently keep
patiently ask operator search-attribute create --name SurefootStatus --type Keyword
# A worker looks for the attribute once, as it starts, so it must be in use by then.
patiently ask workflow count --query "SurefootStatus = 'none'"
echo "The namespace $TEMPORAL_NAMESPACE is ready, and keeps closed runs for $RETENTION_DAYS days."
