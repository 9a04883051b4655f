# promtool test rules deploy/prometheus/rules.test.yml
# Series have one sample a minute: "0+60x30" counts from 0 by 60 for 30 minutes.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a brief incident pages by name, then resolves
    interval: 15s
    input_series:
      - series: stream_detector_incident_score{job="stream-detector", instance="a", key="pump-3", feature="flow", kind="level", severity="critical"}
        values: _x19 12.5x8 stale
    alert_rule_test:
      - {alertname: StreamDetectorIncident, eval_time: 4m}
      - alertname: StreamDetectorIncident
        eval_time: 6m
        exp_alerts: &named
          - exp_labels: {job: stream-detector, key: pump-3, feature: flow, kind: level, severity: critical}
            exp_annotations:
              summary: "pump-3: level incident in flow"
              description: Peak score 12.5.
              runbook_url: docs/alerting.md#streamdetectorincident
      - {alertname: StreamDetectorIncident, eval_time: 9m}

  - name: an incident stays one alert while its partition moves
    interval: 15s
    input_series:
      - series: stream_detector_incident_score{job="stream-detector", instance="a", key="pump-3", feature="flow", kind="level", severity="critical"}
        values: 12.5x18 stale
      - series: stream_detector_incident_score{job="stream-detector", instance="b", key="pump-3", feature="flow", kind="level", severity="critical"}
        values: _x22 12.5x20
    alert_rule_test:
      - {alertname: StreamDetectorIncident, eval_time: 5m, exp_alerts: *named}
      - {alertname: StreamDetectorIncident, eval_time: 6m, exp_alerts: *named}

  - name: an incident pages with key labels switched off
    interval: 1m
    input_series:
      - series: stream_detector_unnamed_incident_score{job="stream-detector", instance="a", severity="warning"}
        values: 6x5
    alert_rule_test:
      - alertname: StreamDetectorIncident
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: stream-detector, severity: warning}
            exp_annotations:
              summary: "stream-detector: an incident is open; the detector's output names the key"
              description: Peak score 6.0.
              runbook_url: docs/alerting.md#streamdetectorincident

  - name: a storm is a tenth of the fleet, in lasting or in brief incidents
    interval: 1m
    input_series:
      - series: stream_detector_keys{job="stream-detector", status="ready"}
        values: 1000x40
      - series: stream_detector_open_incidents{job="stream-detector"}
        values: 90x9 1000x4 0x25
      - series: stream_detector_incidents_opened_total{job="stream-detector", kind="level"}
        values: 0x29 1000x10
      - series: stream_detector_incident_score{job="stream-detector", key="pump-3"}
        values: _x10 30x30
    alert_rule_test:
      - {alertname: StreamDetectorIncidentStorm, eval_time: 9m}
      - alertname: StreamDetectorIncidentStorm
        eval_time: 10m
        exp_alerts: &storm
          - exp_labels: {job: stream-detector, severity: critical}
            exp_annotations:
              summary: "stream-detector: 1000 incidents at once"
              description: "Among the worst: pump-3"
              runbook_url: docs/alerting.md#streamdetectorincidentstorm
      - {alertname: StreamDetectorIncidentStorm, eval_time: 18m, exp_alerts: *storm}
      - {alertname: StreamDetectorIncidentStorm, eval_time: 25m}
    promql_expr_test:
      - expr: count(ALERTS{alertname="StreamDetectorIncidentStorm", alertstate="firing"})
        eval_time: 31m
        exp_samples: [{labels: "{}", value: 1}]

  - name: a surge is judged against the feed's own past
    interval: 1m
    input_series:
      - series: stream_detector_events_total{job="stream-detector"}
        values: 0+1000x90
      - series: stream_detector_anomalies_total{job="stream-detector"}
        values: 0+1x60 160+100x29
      - series: stream_detector_events_total{job="stream-detector-percentile"}
        values: 0+1000x90
      - series: stream_detector_anomalies_total{job="stream-detector-percentile"}
        values: 0+50x90
    alert_rule_test:
      - {alertname: StreamDetectorAnomalySurge, eval_time: 60m}
      - alertname: StreamDetectorAnomalySurge
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job: stream-detector, severity: warning}
            exp_annotations:
              summary: "stream-detector: 10% of events are anomalies"
              runbook_url: docs/alerting.md#streamdetectoranomalysurge

  - name: a stopped feed gives exactly one alert, and an idle worker none
    interval: 1m
    input_series:
      - {series: 'up{job="stream-detector", instance="a"}', values: 1x120}
      - {series: 'stream_detector_healthy{job="stream-detector", instance="a"}', values: 1x120}
      - {series: 'stream_detector_ready{job="stream-detector", instance="a"}', values: 1x120}
      - {series: 'stream_detector_keys{job="stream-detector", instance="a"}', values: 500x120}
      - {series: 'stream_detector_events_total{job="stream-detector", instance="a"}', values: 0+1000x30 30000x89}
      - {series: 'stream_detector_events_total{job="stream-detector", instance="idle"}', values: 0x120}
      - {series: 'stream_detector_anomalies_total{job="stream-detector", instance="a"}', values: 0+1x30 30x89}
      - {series: 'stream_detector_rejects_total{job="stream-detector", instance="a"}', values: 0x120}
      - {series: 'stream_detector_evictions_total{job="stream-detector", instance="a"}', values: 0x120}
      - {series: 'stream_detector_lag_events{job="stream-detector", instance="a"}', values: 40x30 0x89}
      - {series: 'stream_detector_unsaved_since_timestamp_seconds{job="stream-detector", instance="a"}', values: 0+60x30 1800x4 0x84}
    alert_rule_test:
      - alertname: StreamDetectorFeedSilent
        eval_time: 41m
        exp_alerts:
          - exp_labels: {job: stream-detector, severity: critical}
            exp_annotations:
              summary: "stream-detector: events have stopped arriving"
              runbook_url: docs/alerting.md#streamdetectorfeedsilent
      - {alertname: StreamDetectorFeedSilent, eval_time: 30m}
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[2h]))
        eval_time: 2h
        exp_samples: [{labels: '{alertname="StreamDetectorFeedSilent"}', value: 1}]

  - name: lag pages when it grows, not while a backlog shrinks
    interval: 1m
    input_series:
      - series: stream_detector_lag_events{job="stream-detector", partition="0"}
        values: 400000-10000x40 1000+1000x39
    alert_rule_test:
      - {alertname: StreamDetectorLagGrowing, eval_time: 40m}
      - alertname: StreamDetectorLagGrowing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: stream-detector, severity: warning}
            exp_annotations:
              summary: "stream-detector: 30k events behind, and falling further"
              runbook_url: docs/alerting.md#streamdetectorlaggrowing

  - name: a few rejects pass; a feed of nothing else is not called silent
    interval: 1m
    input_series:
      - {series: 'stream_detector_healthy{job="stream-detector"}', values: 1x50}
      - {series: 'stream_detector_ready{job="stream-detector"}', values: 1x50}
      - {series: 'stream_detector_events_total{job="stream-detector"}', values: 0+1000x20 20000x29}
      - {series: 'stream_detector_rejects_total{job="stream-detector", reason="syntax"}', values: 0+1x20 1020+1000x29}
    alert_rule_test:
      - {alertname: StreamDetectorRejects, eval_time: 20m}
      - alertname: StreamDetectorRejects
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: stream-detector, severity: warning}
            exp_annotations:
              summary: "stream-detector: 100% of records are unreadable"
              runbook_url: docs/alerting.md#streamdetectorrejects
      - {alertname: StreamDetectorFeedSilent, eval_time: 40m}

  - name: offsets skipped before the first scrape are reported for a while
    interval: 1m
    input_series:
      - {series: 'stream_detector_skipped_offsets_total{job="stream-detector"}', values: 500x30}
    alert_rule_test:
      - alertname: StreamDetectorOffsetsSkipped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: stream-detector, severity: warning}
            exp_annotations:
              summary: "stream-detector: events left the topic's retention before they were read"
              runbook_url: docs/alerting.md#streamdetectoroffsetsskipped
      - {alertname: StreamDetectorOffsetsSkipped, eval_time: 20m}

  - name: a restart passes; a stalled or dead worker pages, and not as a silent feed
    interval: 1m
    input_series:
      - {series: 'up{job="stream-detector", instance="a"}', values: 1 1 0 1x26 0x10}
      - {series: 'up{job="another-service", instance="b"}', values: 0x40}
      - {series: 'stream_detector_healthy{job="stream-detector", instance="a"}', values: 1x9 0x19 stale}
      - {series: 'stream_detector_ready{job="stream-detector", instance="a"}', values: 1x29 stale}
      - {series: 'stream_detector_events_total{job="stream-detector", instance="a"}', values: 0+60x9 540x19 stale}
      - {series: 'stream_detector_rejects_total{job="stream-detector", instance="a"}', values: 0x29 stale}
    alert_rule_test:
      - {alertname: StreamDetectorDown, eval_time: 2m}
      - {alertname: StreamDetectorAbsent, eval_time: 20m}
      - {alertname: StreamDetectorFeedSilent, eval_time: 25m}
      - alertname: StreamDetectorDown
        eval_time: 25m
        exp_alerts: &down
          - exp_labels: {job: stream-detector, instance: a, severity: critical}
            exp_annotations:
              summary: "stream-detector: a is down or has stalled"
              runbook_url: docs/alerting.md#streamdetectordown
      - {alertname: StreamDetectorDown, eval_time: 35m, exp_alerts: *down}

  - name: no detector is scraped at all
    interval: 1m
    input_series:
      - {series: 'up{job="another-service"}', values: 1x10}
    alert_rule_test:
      - alertname: StreamDetectorAbsent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus knows of no detector
              runbook_url: docs/alerting.md#streamdetectorabsent

  - name: a restore may take minutes, but not for ever
    interval: 1m
    input_series:
      - {series: 'stream_detector_ready{job="stream-detector", instance="a"}', values: 0x5 1x5 0x20}
    alert_rule_test:
      - {alertname: StreamDetectorNotReady, eval_time: 5m}
      - alertname: StreamDetectorNotReady
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: stream-detector, instance: a, severity: critical}
            exp_annotations:
              summary: "stream-detector: a is not ready to score"
              runbook_url: docs/alerting.md#streamdetectornotready

  - name: a snapshot is stale only while changes wait for it
    interval: 1m
    input_series:
      - {series: 'stream_detector_unsaved_since_timestamp_seconds{job="stream-detector", instance="a"}', values: 0x29 1800x30}
    alert_rule_test:
      - {alertname: StreamDetectorSnapshotStale, eval_time: 29m}
      - {alertname: StreamDetectorSnapshotStale, eval_time: 40m}
      - alertname: StreamDetectorSnapshotStale
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: stream-detector, instance: a, severity: warning}
            exp_annotations:
              summary: "stream-detector: a has saved nothing of the last 25m 0s"
              runbook_url: docs/alerting.md#streamdetectorsnapshotstale

  - name: keys are evicted
    interval: 1m
    input_series:
      - {series: 'stream_detector_evictions_total{job="stream-detector"}', values: 0x20 10+10x20}
    alert_rule_test:
      - {alertname: StreamDetectorEvicting, eval_time: 20m}
      - alertname: StreamDetectorEvicting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: stream-detector, severity: warning}
            exp_annotations:
              summary: "stream-detector: keys are losing their models to the max_keys cap"
              runbook_url: docs/alerting.md#streamdetectorevicting
