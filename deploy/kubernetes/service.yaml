# One DNS name that lists every node's daemon, for probes between nodes.
apiVersion: v1
kind: Service
metadata:
  name: gdrwatch-peers
spec:
  clusterIP: None
  # Nodes pair by their place in the list, so it must not change while a pod restarts.
  publishNotReadyAddresses: true
  ports:
    - {name: peers, port: 9402}
  selector:
    app.kubernetes.io/name: gdrwatch
