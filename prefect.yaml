# Deploys tomoloom's flow to a work pool whose workers have tomoloom installed:
#
#     prefect work-pool create tomoloom --type process
#     prefect deploy --all
#     prefect worker start --pool tomoloom
#     prefect deployment run tomoloom/inspection -p experiment=/srv/ct/castings.yaml \
#         -p scan=/srv/ct/incoming/0001.h5 -p out=/srv/ct/results/0001
#
# Copy this file anywhere, and change the pool's name to yours. docs/site.md says more.
name: tomoloom

# The workers import the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory: {directory: .}

deployments:
  - name: inspection
    entrypoint: tomoloom_flows.flow.run_experiment
    # A run takes most of a machine's memory, unless its `memory` parameter says otherwise.
    concurrency_limit: 1
    work_pool:
      name: tomoloom
      job_variables:
        env:  # without these, Prefect reports usage to its makers
          DO_NOT_TRACK: "1"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
