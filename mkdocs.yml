site_name: pypilot
site_dir: build/site
# Pages can then be opened from the disk, as on a cluster with no web server.
use_directory_urls: false
strict: true
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
exclude_docs: /site_hooks.py
hooks: [docs/site_hooks.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Home: index.md
  - Tutorial:
      - tutorial.md
      - from-mpi4py.md
      - examples.md
  - How to:
      - how-to/master-worker.md
      - how-to/stencil.md
      - how-to/sweep.md
      - how-to/testing.md
      - how-to/slurm.md
      - how-to/watch.md
      - how-to/status.md
      - how-to/notebooks.md
  - Reference:
      - api.md
      - typed.md
      - formats.md
      - teams.md
      - team-data.md
      - farm.md
      - debugging.md
      - simulation.md
      - tracing.md
      - tools.md
      - clusters.md
      - classic.md
      - docstrings.md
      - not-tested.md
      - glossary.md
  - Reference for the programs:
      - bang.md
      - gtrace.md
      - condor-report.md
      - steward.md
      - measuring.md
      - estimation.md
      - files.md
  - How it works:
      - internals/architecture.md
      - internals/messages-at-scale.md
      - performance.md
      - internals/launching.md
      - internals/farm-details.md
      - internals/trace-format.md
      - internals/recording-format.md
      - internals/stored-formats.md
      - internals/output-formats.md
      - internals/reading-files.md
      - internals/bang-method.md
      - internals/condor-method.md
      - internals/steward-method.md
      - internals/measuring-method.md
      - internals/estimator.md
      - changelog.md
      - contributing.md
