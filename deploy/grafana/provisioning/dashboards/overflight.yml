apiVersion: 1
providers:
  - name: Overflight
    type: file
    options:
      path: /etc/grafana/dashboards
