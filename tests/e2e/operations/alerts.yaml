# For `promtool test rules`, beside the rules that `kitbag manifests --monitoring` prints.
rule_files: [rules.json]
evaluation_interval: 1m
tests:
  - name: the only controller goes
    interval: 1m
    input_series:
      - series: 'kitbag_leader{job="kitbag-metrics", namespace="kitbag-system", pod="a"}'
        values: 1x9 stale
    alert_rule_test:
      - {alertname: KitbagControllerDown, eval_time: 14m, exp_alerts: []}
      - alertname: KitbagControllerDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: kitbag-system, severity: critical}
            exp_annotations:
              summary: No kitbag controller is at work.
              description: "Nothing is installed, upgraded or repaired. What is installed keeps running."
              runbook_url: docs/runbooks/KitbagControllerDown.md

  - name: a shard does not stand in for the controller that has none
    interval: 1m
    input_series:
      - series: 'kitbag_leader{job="kitbag-metrics", namespace="kitbag-system", pod="a", shard="data"}'
        values: 1x10
    alert_rule_test:
      - alertname: KitbagControllerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: kitbag-system, severity: critical}
            exp_annotations:
              summary: No kitbag controller is at work.
              description: "Nothing is installed, upgraded or repaired. What is installed keeps running."
              runbook_url: docs/runbooks/KitbagControllerDown.md

  - name: a standby never takes over
    interval: 1m
    input_series:
      - series: 'kitbag_leader{job="kitbag-metrics", namespace="kitbag-system", pod="a"}'
        values: 0x10
    alert_rule_test:
      - alertname: KitbagControllerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: kitbag-system, severity: critical}
            exp_annotations:
              summary: No kitbag controller is at work.
              description: "Nothing is installed, upgraded or repaired. What is installed keeps running."
              runbook_url: docs/runbooks/KitbagControllerDown.md

  - name: a standby takes over
    interval: 1m
    input_series:
      - series: 'kitbag_leader{job="kitbag-metrics", namespace="kitbag-system", pod="a"}'
        values: 1x4 stale
      - series: 'kitbag_leader{job="kitbag-metrics", namespace="kitbag-system", pod="b"}'
        values: 0x5 1x14
    alert_rule_test:
      - {alertname: KitbagControllerDown, eval_time: 11m, exp_alerts: []}
      - {alertname: KitbagControllerDown, eval_time: 20m, exp_alerts: []}

  - name: an instance stays unready through a change of leader
    interval: 1m
    input_series:
      - series: 'kitbag_instance_ready{job="kitbag-metrics", namespace="kitbag-system", pod="a", name="stuck", install_namespace="shop"}'
        values: 0x9 stale
      - series: 'kitbag_instance_ready{job="kitbag-metrics", namespace="kitbag-system", pod="b", name="stuck", install_namespace="shop"}'
        values: _x10 0x10
      - series: 'kitbag_instance_ready{job="kitbag-metrics", namespace="kitbag-system", pod="a", name="slow", install_namespace="shop"}'
        values: 0x9 1x10
      - series: 'kitbag_instance_ready{job="kitbag-metrics", namespace="kitbag-system", pod="a", name="paused", install_namespace="shop"}'
        values: 0x20
      - series: 'kitbag_instance_suspended{job="kitbag-metrics", namespace="kitbag-system", pod="a", name="paused", install_namespace="shop"}'
        values: 1x20
      - series: 'kitbag_instance_suspended{job="kitbag-metrics", namespace="kitbag-system", pod="a", name="stuck", install_namespace="shop"}'
        values: 0x20
    alert_rule_test:
      - {alertname: KitbagInstanceNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: KitbagInstanceNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: kitbag-system, severity: warning, name: stuck, install_namespace: shop}
            exp_annotations:
              summary: A BundleInstance is staying unready.
              description: "stuck has not been ready for 15 minutes. Run: kitbag status stuck"
              runbook_url: docs/runbooks/KitbagInstanceNotReady.md

  - name: an instance stays degraded
    interval: 1m
    input_series:
      - series: 'kitbag_instance_degraded{job="kitbag-metrics", namespace="kitbag-system", pod="a", name="stuck", install_namespace="shop"}'
        values: 1x10
      - series: 'kitbag_instance_degraded{job="kitbag-metrics", namespace="kitbag-system", pod="a", name="mended", install_namespace="shop"}'
        values: 1x2 0x7
      - series: 'kitbag_instance_degraded{job="kitbag-metrics", namespace="kitbag-system", pod="a", name="paused", install_namespace="shop"}'
        values: 1x10
      - series: 'kitbag_instance_suspended{job="kitbag-metrics", namespace="kitbag-system", pod="a", name="paused", install_namespace="shop"}'
        values: 1x10
    alert_rule_test:
      - {alertname: KitbagInstanceDegraded, eval_time: 4m, exp_alerts: []}
      - alertname: KitbagInstanceDegraded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: kitbag-system, severity: warning, name: stuck, install_namespace: shop}
            exp_annotations:
              summary: A BundleInstance is degraded.
              description: "stuck needs a person. Run: kitbag status stuck"
              runbook_url: docs/runbooks/KitbagInstanceDegraded.md
