# Watches the example's faulty node in place of this machine, and so needs no privilege:
#   docker compose -f compose.yaml -f example.yaml up -d
services:
  gdrwatch:
    pid: !reset null
    user: !reset null
    cap_add: !reset []
    devices: !reset []
    ulimits: !reset {}
    security_opt: !override ["no-new-privileges:true"]
    volumes: !override
      - ../../examples/incident-node:/host:ro,z
      - ./gdrwatch.yml:/etc/gdrwatch/gdrwatch.yml:ro,z
      # The example's history must not mix with this machine's.
      - {type: tmpfs, target: /var/lib/gdrwatch, tmpfs: {mode: 01777}}
