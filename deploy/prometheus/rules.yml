# One job is one feed: all the workers of a consumer group. Job names start with stream-detector.
groups:
  - name: stream-detector-incidents
    rules:
      # Held for a minute, so that a missed scrape or a moved partition doesn't page twice.
      - alert: StreamDetectorIncident
        expr: |
          max by (job, key, feature, kind, severity) (
            max_over_time(stream_detector_incident_score[1m])
          )
          or max by (job, severity) (max_over_time(stream_detector_unnamed_incident_score[1m]))
        annotations:
          summary: >-
            {{ if $labels.kind }}{{ or $labels.key $labels.job }}: {{ $labels.kind }}
            incident{{ with $labels.feature }} in {{ . }}{{ end }}{{ else }}{{ $labels.job }}:
            an incident is open; the detector's output names the key{{ end }}
          description: Peak score {{ $value | printf "%.1f" }}.
          runbook_url: docs/alerting.md#streamdetectorincident

      - record: job:stream_detector_keys:storm_threshold
        expr: clamp_min(0.1 * sum by (job) (stream_detector_keys), 20)

      # Alertmanager sends this in place of the single incidents. It outlasts their series.
      - alert: StreamDetectorIncidentStorm
        expr: |
          sum by (job) (max_over_time(stream_detector_open_incidents[5m]))
            > job:stream_detector_keys:storm_threshold
          or sum by (job) (increase(stream_detector_incidents_opened_total[5m]))
            > job:stream_detector_keys:storm_threshold
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.job }}: {{ $value | printf "%.0f" }} incidents at once'
          description: >-
            {{ with printf "topk(5, stream_detector_incident_score{job=%q})" $labels.job | query
            }}Among the worst:{{ range sortByLabel "key" . }} {{ .Labels.key }}{{ end }}{{ end }}
          runbook_url: docs/alerting.md#streamdetectorincidentstorm

      # Compared with the feed's own past, because a percentile threshold flags much by design.
      - alert: StreamDetectorAnomalySurge
        expr: |
          sum by (job) (rate(stream_detector_anomalies_total[5m]))
            / sum by (job) (rate(stream_detector_events_total[5m])) > 0.02
          and sum by (job) (increase(stream_detector_anomalies_total[5m])) > 100
          unless sum by (job) (rate(stream_detector_anomalies_total[5m]))
            / sum by (job) (rate(stream_detector_events_total[5m]))
            < 5 * sum by (job) (rate(stream_detector_anomalies_total[6h] offset 20m))
            / sum by (job) (rate(stream_detector_events_total[6h] offset 20m))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanizePercentage }} of events are anomalies"
          runbook_url: docs/alerting.md#streamdetectoranomalysurge

  - name: stream-detector-feed
    rules:
      # A worker that is down, stalled or restoring reads nothing either, and has its own alert.
      - alert: StreamDetectorFeedSilent
        expr: |
          sum by (job) (increase(stream_detector_events_total[5m]))
            + sum by (job) (increase(stream_detector_rejects_total[5m])) == 0
          and max by (job) (stream_detector_healthy * stream_detector_ready) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }}: events have stopped arriving"
          runbook_url: docs/alerting.md#streamdetectorfeedsilent

      - alert: StreamDetectorLagGrowing
        expr: |
          sum by (job) (stream_detector_lag_events)
            > 1000 + sum by (job) (stream_detector_lag_events offset 10m)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanize }} events behind, and falling further"
          runbook_url: docs/alerting.md#streamdetectorlaggrowing

      - alert: StreamDetectorRejects
        expr: |
          sum by (job) (rate(stream_detector_rejects_total[5m])) / (
            sum by (job) (rate(stream_detector_rejects_total[5m]))
            + sum by (job) (rate(stream_detector_events_total[5m]))
          ) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanizePercentage }} of records are unreadable"
          runbook_url: docs/alerting.md#streamdetectorrejects

      # Not increase(): the gap is usually found at start-up, before the first scrape.
      - alert: StreamDetectorOffsetsSkipped
        expr: |
          sum by (job) (
            stream_detector_skipped_offsets_total > 0
            unless stream_detector_skipped_offsets_total
              == stream_detector_skipped_offsets_total offset 15m
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: events left the topic's retention before they were read"
          runbook_url: docs/alerting.md#streamdetectoroffsetsskipped

  - name: stream-detector-workers
    rules:
      - alert: StreamDetectorDown
        expr: up{job=~"stream-detector.*"} == 0 or stream_detector_healthy == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }}: {{ $labels.instance }} is down or has stalled"
          runbook_url: docs/alerting.md#streamdetectordown

      - alert: StreamDetectorAbsent
        expr: absent(up{job=~"stream-detector.*"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus knows of no detector
          runbook_url: docs/alerting.md#streamdetectorabsent

      - alert: StreamDetectorNotReady
        expr: stream_detector_ready == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }}: {{ $labels.instance }} is not ready to score"
          runbook_url: docs/alerting.md#streamdetectornotready

      # An old snapshot is no fault while nothing has changed since.
      - alert: StreamDetectorSnapshotStale
        expr: time() - (stream_detector_unsaved_since_timestamp_seconds > 0) > 15 * 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }}: {{ $labels.instance }} has saved nothing of the last
            {{ $value | humanizeDuration }}
          runbook_url: docs/alerting.md#streamdetectorsnapshotstale

      - alert: StreamDetectorEvicting
        expr: sum by (job) (increase(stream_detector_evictions_total[15m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: keys are losing their models to the max_keys cap"
          runbook_url: docs/alerting.md#streamdetectorevicting
