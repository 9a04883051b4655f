route:
  receiver: pager
  group_by: [alertname, job]  # not by key: incidents that open together arrive together
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h

inhibit_rules:
  - source_matchers: ['alertname = "StreamDetectorIncidentStorm"']
    target_matchers: ['alertname =~ "StreamDetectorIncident|StreamDetectorAnomalySurge"']
    equal: [job]

receivers:
  # Put your own pager here: another webhook, or pagerduty_configs, slack_configs, email_configs.
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/
        send_resolved: true
