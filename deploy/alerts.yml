# Example Prometheus rules: list this file under `rule_files`, and set the thresholds to suit your runs.
# Each replica of the API gives the same gauges, so those are taken with max. Workers' counters are summed.
groups:
  - name: surefoot
    rules:
      - alert: SurefootUnknownEffect
        expr: max by (agent) (surefoot_unknown_effects) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} has {{ $value }} writes that may or may not have happened."
          description: Find them with `surefoot pending`, look in the system that was written to, then `surefoot resolve`.

      - alert: SurefootUndoFailed
        expr: sum by (agent, tool) (increase(surefoot_undos_failed_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} could not undo {{ $labels.tool }}, so its effect still stands."

      - alert: SurefootNoWorker
        expr: |
          max by (agent) (surefoot_workers) == 0
          and max by (agent) (surefoot_runs{status=~"running|needs_human"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} has open runs and no worker."

      - alert: SurefootRunsBlocked
        expr: max by (agent) (surefoot_asks{kind="blocked"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} runs of {{ $labels.agent }} wait for someone to put a fault right."
          description: A key or a permission is the usual cause. `surefoot pending` says which.

      - alert: SurefootAskIsOld
        expr: max by (agent, kind) (surefoot_oldest_ask_age_seconds) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "An ask of {{ $labels.agent }} ({{ $labels.kind }}) has waited {{ $value | humanizeDuration }}."

      - alert: SurefootRunsFailing
        expr: |
          sum by (agent) (rate(surefoot_runs_ended_total{status="failed"}[30m]))
          / sum by (agent) (rate(surefoot_runs_ended_total[30m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.agent }} fail."

      - alert: SurefootToolFailing
        # A refusal or a rejection is an answer, not a fault.
        expr: |
          sum by (agent, tool) (rate(surefoot_tool_errors_total{code=~"unavailable|timeout|lost|error|bad_result|not_happened"}[15m]))
          / sum by (agent, tool) (rate(surefoot_tool_calls_total[15m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.tool }} by {{ $labels.agent }} fail."

      - alert: SurefootModelFailing
        expr: |
          sum by (agent, model) (rate(surefoot_model_errors_total[15m]))
          / sum by (agent, model) (rate(surefoot_model_duration_seconds_count[15m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} gives {{ $labels.agent }} no reply {{ $value | humanizePercentage }} of the time."

      - alert: SurefootSpendingFast
        expr: sum by (agent) (increase(surefoot_model_cost_usd_total[1h])) > 20
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.agent }} spent {{ $value | printf "%.2f" }} USD in the last hour.'
