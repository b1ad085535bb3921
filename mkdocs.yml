site_name: pno_lightning
site_description: Predict-and-optimize on PyTorch Lightning
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages open from a folder too
exclude_docs: /site/
extra_css: [style.css]
hooks: [docs/site/pages.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, navigation.prune]

validation:
  anchors: warn

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search:
      separator: '[\s\-.,:()]+|(?!\b)(?=[A-Z][a-z])'  # also within a class's name, but not a setting's
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_options:
              {warn_missing_types: false, warn_unknown_params: false, returns_multiple_items: false}
            docstring_section_style: list
            filters: ['!^_', '^__call__$']
            heading_level: 1
            members_order: source
            merge_init_into_class: true
            line_length: 96
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false

# docs/site/pages.py adds the examples, the reference, and any page that is not listed here.
nav:
  - Start:
      - Overview: index.md
      - concepts.md
      - tutorial.md
  - Guide:
      - problems.md
      - table.md
      - arrays.md
      - auto.md
      - methods.md
      - constraints.md
      - backtest.md
      - cli.md
      - studies.md
      - devices.md
      - data.md
      - field.md
      - oracles.md
      - native.md
      - extending.md
  - Examples:
      - examples.md
      - recourse_examples.md
  - Results:
      - benchmarks.md
      - constraint_results.md
      - thesis.md
  - Reference: []
  - Project:
      - contributing.md
      - changelog.md
