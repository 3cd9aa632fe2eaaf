site_name: ebci
site_description: Robust empirical Bayes confidence intervals
site_dir: build/site
strict: true
exclude_docs: docstrings.py
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/docstrings.py]
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: [__all__, source]
            group_by_category: false
            show_labels: false
            separate_signature: false
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - Jobs:
      - guides/value-added.md
      - guides/providers.md
      - guides/genes.md
      - guides/ab-history.md
      - guides/shared-control.md
      - guides/production.md
  - Guides:
      - guides/choosing-a-method.md
      - guides/tables.md
      - guides/counts.md
      - guides/decisions.md
      - guides/figures.md
      - guides/command-line.md
      - guides/files.md
      - guides/stein.md
      - guides/general.md
  - Coming from:
      - coming-from/r-stata-matlab.md
      - coming-from/ashr.md
      - coming-from/lme4.md
      - coming-from/funnelplotr.md
  - Methods:
      - methods/coverage.md
      - methods/linear.md
      - methods/adaptive.md
      - methods/counts.md
      - methods/units.md
      - methods/soft-threshold.md
      - methods/local.md
      - methods/critical-values.md
      - validation.md
      - speed.md
  - Reference:
      - reference.md
      - reference/formulas.md
      - reference/core.md
      - reference/families.md
      - reference/tools.md
      - reference/stein.md
  - contributing.md
