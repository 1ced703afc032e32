apiVersion: v1
kind: Namespace
metadata:
  name: gdrwatch
  labels:
    pod-security.kubernetes.io/enforce: privileged
