apiVersion: 1

providers:
  - name: gdrwatch
    folder: gdrwatch
    type: file
    options:
      path: /var/lib/grafana/dashboards/gdrwatch
