rule_files: [../findings.rules.yml, ../fleet.rules.yml]
evaluation_interval: 5m
group_eval_order: [gdrwatch-findings, gdrwatch-roll-ups, gdrwatch-drift, gdrwatch-jobs]

tests:
  - name: the odd node differs in each component; a node with other GPUs is not compared with it
    interval: 1m
    input_series:
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="a", gpu="0", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="b", gpu="0", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="c", gpu="0", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="d", gpu="0", model="A100"}', values: "1x70"}
      - {series: 'gdrwatch_driver_info{job="gdrwatch", instance="a", version="580.1", flavour="open"}', values: "1x70"}
      - {series: 'gdrwatch_driver_info{job="gdrwatch", instance="b", version="580.1", flavour="open"}', values: "1x70"}
      - {series: 'gdrwatch_driver_info{job="gdrwatch", instance="c", version="570.2", flavour="open"}', values: "1x70"}
      - {series: 'gdrwatch_driver_info{job="gdrwatch", instance="d", version="535.3", flavour="open"}', values: "1x70"}
      - {series: 'gdrwatch_ofed_info{job="gdrwatch", instance="a", version="26.01"}', values: "1x70"}
      - {series: 'gdrwatch_ofed_info{job="gdrwatch", instance="b", version="26.01"}', values: "1x70"}
      - {series: 'gdrwatch_ofed_info{job="gdrwatch", instance="c", version="24.10"}', values: "1x70"}
      - {series: 'gdrwatch_rdma_info{job="gdrwatch", instance="a", device="mlx5_0", board_id="MT_1", firmware_version="28.43"}', values: "1x70"}
      - {series: 'gdrwatch_rdma_info{job="gdrwatch", instance="b", device="mlx5_0", board_id="MT_1", firmware_version="28.43"}', values: "1x70"}
      - {series: 'gdrwatch_rdma_info{job="gdrwatch", instance="c", device="mlx5_0", board_id="MT_1", firmware_version="28.39"}', values: "1x70"}
      - {series: 'gdrwatch_rdma_info{job="gdrwatch", instance="a", device="mlx5_1", board_id="MT_2", firmware_version="22.1"}', values: "1x70"}
      - {series: 'gdrwatch_gdr_enabled{job="gdrwatch", instance="a", nccl_version="2.27.7", origin="system"}', values: "1x70"}
      - {series: 'gdrwatch_gdr_unknown{job="gdrwatch", instance="b", nccl_version="2.27.7", origin="system"}', values: "1x70"}
      - {series: 'gdrwatch_gdr_enabled{job="gdrwatch", instance="c", nccl_version="2.21.5", origin="system"}', values: "0x70"}
      - {series: 'gdrwatch_gdr_enabled{job="gdrwatch", instance="a", nccl_version="2.25.1", origin="process"}', values: "1x70"}
      - {series: 'gdrwatch_gdr_enabled{job="gdrwatch", instance="b", nccl_version="2.26.2", origin="process"}', values: "1x70"}
      - {series: 'gdrwatch_peermem_parameter{job="gdrwatch", instance="a", parameter="peerdirect_support"}', values: "0x70"}
      - {series: 'gdrwatch_peermem_parameter{job="gdrwatch", instance="b", parameter="peerdirect_support"}', values: "0x70"}
      - {series: 'gdrwatch_peermem_parameter{job="gdrwatch", instance="c", parameter="peerdirect_support"}', values: "1x70"}
    alert_rule_test:
      - {eval_time: 55m, alertname: GdrwatchVersionDiffers, exp_alerts: []}
      - eval_time: 60m
        alertname: GdrwatchVersionDiffers
        exp_alerts:
          - exp_labels: {job: gdrwatch, instance: c, component: driver, value: 570.2 open, model: H100, gpus: '1', severity: warning}
            exp_annotations:
              summary: c has driver 570.2 open, as do only 33.33% of like nodes
              description: A job that spans unlike nodes can fail, or run at the pace of the worst.
              command: sudo gdrwatch check
              runbook_url: docs/runbooks/GdrwatchVersionDiffers.md
          - exp_labels: {job: gdrwatch, instance: c, component: ofed, value: '24.10', model: H100, gpus: '1', severity: warning}
            exp_annotations:
              summary: c has ofed 24.10, as do only 33.33% of like nodes
              description: A job that spans unlike nodes can fail, or run at the pace of the worst.
              command: sudo gdrwatch check
              runbook_url: docs/runbooks/GdrwatchVersionDiffers.md
          - exp_labels: {job: gdrwatch, instance: c, component: firmware, item: MT_1, value: '28.39', model: H100, gpus: '1', severity: warning}
            exp_annotations:
              summary: c has firmware (MT_1) 28.39, as do only 33.33% of like nodes
              description: A job that spans unlike nodes can fail, or run at the pace of the worst.
              command: sudo gdrwatch check
              runbook_url: docs/runbooks/GdrwatchVersionDiffers.md
          - exp_labels: {job: gdrwatch, instance: c, component: nccl, item: system, value: 2.21.5, model: H100, gpus: '1', severity: warning}
            exp_annotations:
              summary: c has nccl (system) 2.21.5, as do only 33.33% of like nodes
              description: A job that spans unlike nodes can fail, or run at the pace of the worst.
              command: sudo gdrwatch check
              runbook_url: docs/runbooks/GdrwatchVersionDiffers.md
          - exp_labels: {job: gdrwatch, instance: c, component: peermem, item: peerdirect_support, value: '1', model: H100, gpus: '1', severity: warning}
            exp_annotations:
              summary: c has peermem (peerdirect_support) 1, as do only 33.33% of like nodes
              description: A job that spans unlike nodes can fail, or run at the pace of the worst.
              command: sudo gdrwatch check
              runbook_url: docs/runbooks/GdrwatchVersionDiffers.md

  - name: two nodes that disagree both differ, even with no GPU to read
    interval: 1m
    input_series:
      - {series: 'gdrwatch_build_info{job="gdrwatch", instance="a"}', values: "1x70"}
      - {series: 'gdrwatch_build_info{job="gdrwatch", instance="b"}', values: "1x70"}
      - {series: 'gdrwatch_ofed_info{job="gdrwatch", instance="a", version="26.01"}', values: "1x70"}
      - {series: 'gdrwatch_ofed_info{job="gdrwatch", instance="b", version="24.10"}', values: "1x70"}
    alert_rule_test:
      - eval_time: 60m
        alertname: GdrwatchVersionDiffers
        exp_alerts:
          - exp_labels: {job: gdrwatch, instance: a, component: ofed, value: '26.01', severity: warning}
            exp_annotations:
              summary: a has ofed 26.01, as do only 50% of like nodes
              description: A job that spans unlike nodes can fail, or run at the pace of the worst.
              command: sudo gdrwatch check
              runbook_url: docs/runbooks/GdrwatchVersionDiffers.md
          - exp_labels: {job: gdrwatch, instance: b, component: ofed, value: '24.10', severity: warning}
            exp_annotations:
              summary: b has ofed 24.10, as do only 50% of like nodes
              description: A job that spans unlike nodes can fail, or run at the pace of the worst.
              command: sudo gdrwatch check
              runbook_url: docs/runbooks/GdrwatchVersionDiffers.md

  - name: a node with a rail too few fires; one with a rail more, or with fewer GPUs, does not
    interval: 1m
    input_series:
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="a", gpu="0", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="a", gpu="1", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="b", gpu="0", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="b", gpu="1", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="c", gpu="0", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="c", gpu="1", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="d", gpu="0", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="d", gpu="1", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="e", gpu="0", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="e", gpu="1", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_gpu_info{job="gdrwatch", instance="f", gpu="0", model="H100"}', values: "1x70"}
      - {series: 'gdrwatch_rails{job="gdrwatch", instance="a"}', values: "8x20"}
      - {series: 'gdrwatch_rails{job="gdrwatch", instance="b"}', values: "8x20"}
      - {series: 'gdrwatch_rails{job="gdrwatch", instance="c"}', values: "7x20"}
      - {series: 'gdrwatch_rails{job="gdrwatch", instance="d"}', values: "8x20"}
      - {series: 'gdrwatch_rails{job="gdrwatch", instance="e"}', values: "9x20"}
      - {series: 'gdrwatch_rails{job="gdrwatch", instance="f"}', values: "4x20"}
    alert_rule_test:
      - {eval_time: 10m, alertname: GdrwatchRailCountDiffers, exp_alerts: []}
      - eval_time: 15m
        alertname: GdrwatchRailCountDiffers
        exp_alerts:
          - exp_labels: {job: gdrwatch, instance: c, model: H100, gpus: '2', severity: warning}
            exp_annotations:
              summary: c has 7 rails, fewer than other nodes with 2 x H100
              description: A rail may have been missing before gdrwatch first saw this node. Jobs that use the node run slower.
              command: rdma link show
              runbook_url: docs/runbooks/GdrwatchRailCountDiffers.md

  - name: a job whose nodes differ fires; another step, a node-local name, or ranks that differ within one node, do not
    interval: 1m
    input_series:
      - {series: 'gdrwatch_job_settings_info{job="gdrwatch", instance="a", job_name="slurm:1.0", digest="x"}', values: "1x5"}
      - {series: 'gdrwatch_job_settings_info{job="gdrwatch", instance="b", job_name="slurm:1.0", digest="y"}', values: "1x5"}
      - {series: 'gdrwatch_job_settings_info{job="gdrwatch", instance="c", job_name="slurm:1.0", digest="x"}', values: "1x5"}
      - {series: 'gdrwatch_job_settings_info{job="gdrwatch", instance="a", job_name="slurm:1.1", digest="z"}', values: "1x5"}
      - {series: 'gdrwatch_job_settings_info{job="gdrwatch", instance="b", job_name="slurm:1.1", digest="z"}', values: "1x5"}
      - {series: 'gdrwatch_job_settings_info{job="gdrwatch", instance="a", job_name="pgid:3", digest="x"}', values: "1x5"}
      - {series: 'gdrwatch_job_settings_info{job="gdrwatch", instance="b", job_name="pgid:3", digest="y"}', values: "1x5"}
      - {series: 'gdrwatch_job_settings_info{job="gdrwatch", instance="a", job_name="slurm:4", digest="x"}', values: "1x5"}
      - {series: 'gdrwatch_job_settings_info{job="gdrwatch", instance="a", job_name="slurm:4", digest="y"}', values: "1x5"}
    alert_rule_test:
      - {eval_time: 0m, alertname: GdrwatchJobSettingsDiffer, exp_alerts: []}
      - eval_time: 5m
        alertname: GdrwatchJobSettingsDiffer
        exp_alerts:
          - exp_labels: {job: gdrwatch, subject: 'slurm:1', job_name: 'slurm:1.0', severity: warning, scope: job}
            exp_annotations:
              summary: The nodes of slurm:1.0 run with 2 different sets of settings; the rarest is on b
              description: Ranks that disagree on how to communicate can hang, or fall back to a slower path.
              command: sudo gdrwatch check
              runbook_url: docs/runbooks/GdrwatchJobSettingsDiffer.md

  - name: a fleet whose jobs go unjudged for hours fires; some jobs without NCCL do not
    interval: 1m
    input_series:
      - {series: 'gdrwatch_gpu_jobs{job="gdrwatch", instance="a"}', values: "4x370"}
      - {series: 'gdrwatch_gpu_jobs_without_verdict{job="gdrwatch", instance="a"}', values: "4x370"}
      - {series: 'gdrwatch_gpu_jobs{job="gdrwatch", instance="b", cluster="west"}', values: "8x370"}
      - {series: 'gdrwatch_gpu_jobs_without_verdict{job="gdrwatch", instance="b", cluster="west"}', values: "4x370"}
    alert_rule_test:
      - {eval_time: 5h, alertname: GdrwatchJobsUnjudged, exp_alerts: []}
      - eval_time: 6h
        alertname: GdrwatchJobsUnjudged
        exp_alerts:
          - exp_labels: {job: gdrwatch, severity: warning}
            exp_annotations:
              summary: 100% of GPU jobs have no GPUDirect RDMA verdict
              description: gdrwatch cannot tell whether these jobs get GPUDirect RDMA, so its silence about them means nothing.
              command: sudo gdrwatch check
              runbook_url: docs/runbooks/GdrwatchJobsUnjudged.md
