# icuflow copies this file into each workspace's Dagster home, and hands it to every process.

telemetry:
  enabled: false

# The welcome form would post to an outside server.
nux:
  enabled: false

# What libraries print may quote patient rows.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# Runs wait for the workspace's lock, which a killed run gives up. In a queue it would keep its place.
run_coordinator:
  module: dagster._core.run_coordinator
  class: DefaultRunCoordinator

concurrency:
  pools:
    granularity: op
    default_limit: 1

retention:
  sensor:
    purge_after_days:
      skipped: 1
