# Alerts on dcgm-exporter, with the fields of deploy/lab/telemetry/fields.csv, and on node_exporter.
# `cause` is an id for `rankscope explain`. docs/reference/alerts.md says what each alert leaves out on purpose.
#
# A GPU's series gain and lose a pod's labels as jobs come and go, and MIG repeats them, so the rules match by instance
# and gpu. The exporter's label Hostname became hostname after 4.8.2: both are kept.
groups:
  - name: rankscope-gpu-errors
    rules:
      # The gauge keeps the last code after the GPU has recovered, so only a change counts, for ten minutes.
      # The temperature shows that we were watching before: the first value that we see may be months old.
      - record: gpu:new_xid:present
        expr: |
          count_values by (instance, Hostname, hostname, gpu) ("xid", DCGM_FI_DEV_XID_ERRORS > 0)
          unless count_values by (instance, Hostname, hostname, gpu) ("xid", DCGM_FI_DEV_XID_ERRORS offset 10m)
          and on (instance, gpu) DCGM_FI_DEV_GPU_TEMP offset 10m

      # The codes are those of rankscope's catalog. 13, 31, 43 and 45 follow from an application, and 94 is contained.
      - alert: GpuStoppedAnswering
        expr: gpu:new_xid:present{xid=~"46|62|79|109|110|119|120|143|158|167|169"}
        labels: {severity: critical, cause: gpu_lost}
        annotations:
          summary: &xid GPU {{ $labels.gpu }} of {{ or $labels.hostname $labels.Hostname $labels.instance }} logged Xid {{ $labels.xid }}.
      - alert: GpuMemoryXid
        expr: gpu:new_xid:present{xid=~"48|64|95|140|171|172"}
        labels: {severity: critical, cause: gpu_memory_error}
        annotations:
          summary: *xid
      - alert: GpuNvlinkXid # a warning, since only the kernel's log says whether 144 to 150 were fatal
        expr: gpu:new_xid:present{xid=~"74|136|144|145|146|147|148|149|150|155"}
        labels: {severity: warning, cause: nvlink_error}
        annotations:
          summary: *xid

      # An exporter that is down has no series, and so is not compared.
      - alert: GpuMissing
        expr: |
          count without (gpu) (group by (instance, Hostname, hostname, gpu) (DCGM_FI_DEV_GPU_TEMP))
          < count without (gpu) (group by (instance, Hostname, hostname, gpu) (DCGM_FI_DEV_GPU_TEMP offset 15m))
        for: 2m
        labels: {severity: critical, cause: gpu_lost}
        annotations:
          summary: '{{ or $labels.hostname $labels.Hostname $labels.instance }} reports fewer GPUs than 15 minutes ago.'
      - alert: GpuUncorrectableMemoryError
        expr: |
          group by (instance, Hostname, hostname, gpu) (
            increase(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL[10m]) > 0
            or increase(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS[10m]) > 0
          )
        labels: {severity: critical, cause: gpu_memory_error}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ or $labels.hostname $labels.Hostname $labels.instance }} had an uncorrectable memory error.
      - alert: GpuRowRemapFailed
        expr: group by (instance, Hostname, hostname, gpu) (DCGM_FI_DEV_ROW_REMAP_FAILURE > 0)
        labels: {severity: critical, cause: gpu_memory_error}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ or $labels.hostname $labels.Hostname $labels.instance }} could not remap a bad row of memory.

  - name: rankscope-gpu-speed
    rules:
      # Bits 0x8, and 0x20 to 0x80, of the mask. Not 0x1 (idle) or 0x4 (at its power cap), which are normal.
      # Some drivers set 0x20 on a cool GPU that sleeps, so that bit counts only at work.
      - alert: GpuSlowedDown
        expr: |
          group by (instance, Hostname, hostname, gpu) (
            DCGM_FI_DEV_CLOCKS_EVENT_REASONS % 16 >= 8
            or DCGM_FI_DEV_CLOCKS_EVENT_REASONS % 256 >= 64
            or (DCGM_FI_DEV_CLOCKS_EVENT_REASONS % 64 >= 32 unless on (instance, gpu) DCGM_FI_DEV_GPU_UTIL == 0)
          )
        for: 5m
        labels: {severity: warning, cause: gpu_throttled}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ or $labels.hostname $labels.Hostname $labels.instance }} is slowed by heat or by its hardware.
      # Busy, far below its own best, and with a mask that shows neither the power cap nor what GpuSlowedDown covers.
      - alert: GpuClockLow
        expr: |
          max by (instance, Hostname, hostname, gpu) (DCGM_FI_DEV_SM_CLOCK)
          < 0.8 * max by (instance, Hostname, hostname, gpu) (max_over_time(DCGM_FI_DEV_SM_CLOCK[1d]))
          and on (instance, gpu) DCGM_FI_DEV_GPU_UTIL > 80
          and on (instance, gpu) DCGM_FI_DEV_CLOCKS_EVENT_REASONS % 256 < 4
        for: 15m
        labels: {severity: warning, cause: gpu_throttled}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ or $labels.hostname $labels.Hostname $labels.instance }} is busy at a low clock.
      # A cap that a whole node shares is a policy.
      - alert: GpuPowerLimitBelowPeers
        expr: |
          max by (instance, Hostname, hostname, modelName, gpu) (DCGM_FI_DEV_ENFORCED_POWER_LIMIT)
          < on (instance, modelName) group_left ()
          0.9 * quantile by (instance, modelName) (0.5, DCGM_FI_DEV_ENFORCED_POWER_LIMIT)
        for: 15m
        labels: {severity: warning, cause: gpu_throttled}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ or $labels.hostname $labels.Hostname $labels.instance }} has a lower power limit than its peers.
      # An idle GPU may narrow its link.
      - alert: GpuPcieLinkNarrow
        expr: |
          group by (instance, Hostname, hostname, gpu) (DCGM_FI_DEV_PCIE_LINK_WIDTH < DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH)
          and on (instance, gpu) DCGM_FI_DEV_GPU_UTIL > 80
        for: 10m
        labels: {severity: warning, cause: pcie_degraded}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ or $labels.hostname $labels.Hostname $labels.instance }} is busy on a narrowed PCIe link.

      # A rank that waits in a collective spins: busy, with idle tensor cores. The third line leaves out work that never
      # used them, and the fourth a profiling sampler that has died, and reads zero for everything.
      - alert: GpuBusyWithoutProgress
        expr: |
          group by (instance, Hostname, hostname, gpu) (
            avg_over_time(DCGM_FI_DEV_GPU_UTIL[5m]) > 95
            and avg_over_time(DCGM_FI_PROF_PIPE_TENSOR_ACTIVE[5m]) < 0.01
            and max_over_time(DCGM_FI_PROF_PIPE_TENSOR_ACTIVE[6h]) > 0.1
            and DCGM_FI_PROF_SM_ACTIVE > 0
          )
        for: 5m
        labels: {severity: warning, cause: rank_stalled}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ or $labels.hostname $labels.Hostname $labels.instance }} is busy, but has stopped computing.
      # Under 10% it is more likely a notebook that holds memory.
      - alert: GpuUnderused
        expr: |
          group by (instance, Hostname, hostname, gpu) (
            avg_over_time(DCGM_FI_DEV_GPU_UTIL[15m]) < 70 > 10 and DCGM_FI_DEV_FB_USED > 1024
          )
        for: 30m
        labels: {severity: info, cause: dataloader_bottleneck}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ or $labels.hostname $labels.Hostname $labels.instance }} has a job, and often waits.

  - name: rankscope-hosts
    rules:
      # Needs --collector.systemd. Not "anything but active": the unit is also installed where there is no NVSwitch.
      - alert: FabricManagerStopped
        expr: |
          node_systemd_unit_state{name="nvidia-fabricmanager.service", state="active"} == 0
          and max_over_time(node_systemd_unit_state{name="nvidia-fabricmanager.service", state="active"}[1d]) == 1
        for: 5m
        labels: {severity: critical, cause: fabric_manager_error}
        annotations:
          summary: Fabric Manager has stopped on {{ $labels.instance }}.
      - alert: HostUncorrectableMemoryError
        expr: increase(node_edac_uncorrectable_errors_total[10m]) > 0
        labels: {severity: critical, cause: host_hardware_error}
        annotations:
          summary: '{{ $labels.instance }} had an uncorrectable error in its own memory.'
      - alert: HostKilledForMemory # it counts a container that hit its own limit too
        expr: increase(node_vmstat_oom_kill[5m]) > 0
        labels: {severity: info, cause: host_out_of_memory}
        annotations:
          summary: The kernel of {{ $labels.instance }} killed a process for lack of memory.
      # A mounted image is always full, and read-only.
      - alert: DiskNearlyFull
        expr: node_filesystem_avail_bytes / node_filesystem_size_bytes < 0.05 and node_filesystem_readonly == 0
        for: 5m
        labels: {severity: warning, cause: disk_full}
        annotations:
          summary: '{{ $labels.mountpoint }} on {{ $labels.instance }} has less than 5% free.'

  - name: rankscope-fabric
    rules:
      - alert: InfinibandLinkWentDown
        expr: increase(node_infiniband_link_downed_total[10m]) > 0
        labels: {severity: critical, cause: link_failure}
        annotations:
          summary: Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} went down.
      # For longer than the range, so that one stray error never fires it.
      - alert: InfinibandSymbolErrors
        expr: increase(node_infiniband_symbol_error_total[10m]) > 0
        for: 20m
        labels: {severity: warning, cause: link_failure}
        annotations:
          summary: Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} keeps counting symbol errors.
      # Needs node_exporter 1.11. A timeout is retried, and the sender counts one for a peer that has died too.
      - alert: RdmaAckTimeouts
        expr: increase(node_infiniband_local_ack_timeout_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning, cause: rdma_transport_error}
        annotations:
          summary: Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} keeps missing acknowledgements.
      - alert: InfinibandPortSaturated
        expr: rate(node_infiniband_port_data_transmitted_bytes_total[5m]) > 0.8 * (node_infiniband_rate_bytes_per_second > 0)
        for: 15m
        labels: {severity: info, cause: network_saturation}
        annotations:
          summary: Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} sends at over 80% of its rate.
