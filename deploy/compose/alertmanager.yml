# Alerts show on Alertmanager's own page and go nowhere else. To page someone, start from alerts/alertmanager.yml.
route:
  receiver: nobody
  group_by: [alertname, cause]

receivers:
  - name: nobody
