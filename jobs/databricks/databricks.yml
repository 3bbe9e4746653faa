# Two serverless jobs that do the same work: one from the notebook, one from a config. A third takes
# a day's files at a time. In this folder:
#   export BUNDLE_VAR_source_table=CATALOG.SCHEMA.TABLE BUNDLE_VAR_volume=/Volumes/CATALOG/SCHEMA/NAME
#   databricks bundle deploy && databricks bundle run from_config
# It has not been deployed to a real workspace.
bundle:
  name: sparkseq

variables:
  source_table:
    description: A table with the columns id, source and target.
  volume:
    description: A Volume that exists, as /Volumes/CATALOG/SCHEMA/NAME.
  vocab_size:
    default: "8000"

artifacts:
  sparkseq:
    type: whl
    path: .
    build: python3 -m pip wheel --no-deps --wheel-dir dist ../..
    files:
      - source: ./dist/*.whl
    # Serverless would otherwise keep an older build that has the same version.
    dynamic_version: true

resources:
  jobs:
    from_notebook:
      name: sparkseq from a notebook
      environments: &environments
        - environment_key: sparkseq
          spec:
            environment_version: "4"
            dependencies:
              - ./dist/*.whl
      tasks:
        - task_key: prepare
          environment_key: sparkseq  # in place of the notebook's own environment, which lacks the wheel
          notebook_task:
            notebook_path: ./notebook.py
            base_parameters:
              source_table: ${var.source_table}
              volume: ${var.volume}
              vocab_size: ${var.vocab_size}

    from_config:
      name: sparkseq from a config
      environments: *environments
      tasks:
        - task_key: prepare
          environment_key: sparkseq
          python_wheel_task:
            package_name: sparkseq
            entry_point: sparkseq_task
            parameters:
              - run
              - ${workspace.file_path}/translate.yaml
              - --set=source_table=${var.source_table}
              - --set=volume=${var.volume}
              - --set=vocab_size=${var.vocab_size}
        - task_key: verify
          depends_on:
            - task_key: prepare
          environment_key: sparkseq
          python_wheel_task:
            package_name: sparkseq
            entry_point: sparkseq_task
            parameters:
              - verify
              - ${var.volume}/translate

    # Needs VOLUME/vocab.model. Give it a schedule, or run it with: --params day=2026-01-31
    daily:
      name: sparkseq every day
      environments: *environments
      # A day drops the rows of the others, so it must see them finished.
      max_concurrent_runs: 1
      queue:
        enabled: true
      parameters:
        - name: day
          default: "{{job.start_time.iso_date}}"
      tasks:
        - task_key: prepare
          environment_key: sparkseq
          max_retries: 2  # a retry goes on from the last finished stage
          python_wheel_task:
            package_name: sparkseq
            entry_point: sparkseq_task
            parameters:
              - run
              - ${workspace.file_path}/day.yaml
              - --set=volume=${var.volume}
              - --set=day={{job.parameters.day}}

targets:
  dev:
    mode: development
    default: true
