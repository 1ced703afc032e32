apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gdrwatch
description: Outranks ordinary pods, but never evicts one to make room.
value: 1000000
preemptionPolicy: Never
