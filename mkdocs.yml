site_name: jaxcb
site_description: A vectorised, differentiable JAX simulator for causal bandits
strict: true
# So that the built pages also open as files.
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: "*.py"

nav:
  - Getting started: index.md
  - Guides:
      - Simulation: simulation.md
      - The benchmark: benchmark.md
      - Batch experiments: sweeps.md
      - Back ends and GPUs: backends.md
      - The adversary: adversary.md
      - Training: training.md
  - Other settings:
      - Stopping when sure: stopping.md
      - Covariates: covariates.md
      - Linear models: linear.md
      - Unknown graphs: unknown-graphs.md
  - Notebooks:
      - notebooks/batch.ipynb
      - notebooks/attack.ipynb
      - notebooks/training.ipynb
  - Built-ins:
      - policies.md
      - environments.md
  - Your own:
      - Policy or environment: extending.md
      - Graph or network: graphs.md
      - Log: logs.md
      - Diagnosis: diagnosis.md
      - Live use: live.md
  - Reference:
      - figures.md
      - limits.md
      - The paper: paper.md
      - architecture.md
  - API reference:
      - api/jaxcb.md
      - api/policies.md
      - api/environments.md
      - api/sweeps.md
      - api/benchmark.md
      - api/adversary.md
      - api/training.md
      - api/causal.md
      - api/diagnosis.md
      - api/plots.md
      - api/bounds.md
      - api/testing.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
extra_css: [wide.css]

markdown_extensions:
  - pymdownx.highlight:
      # The examples' `console` blocks hold commands with no prompt.
      extend_pygments_lang: [{name: console, lang: bash}]
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      include_source: true
      cache: false
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks.py:Fields]
            filters: public
            members_order: source
            group_by_category: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: false
            line_length: 90
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            show_root_toc_entry: false
            show_source: false
