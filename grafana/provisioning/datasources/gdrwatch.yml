# Only for a Grafana that has no Prometheus data source yet. The dashboards take any.
apiVersion: 1

datasources:
  - name: gdrwatch
    uid: gdrwatch
    type: prometheus
    access: proxy
    url: http://localhost:9090
    jsonData:
      timeInterval: 15s  # the scrape interval
