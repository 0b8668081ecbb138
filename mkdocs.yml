site_name: quantensor
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - estimators.md
  - Tutorials:
      - tutorials/connectomes.md
      - tutorials/forecasting.md
      - tutorials/interactions.md
  - uncertainty.md
  - data-frames.md
  - figures.md
  - ecosystem.md
  - r.md
  - c.md
  - languages.md
  - model-file.md
  - convex-methods.md
  - factor-methods.md
  - smooth.md
  - accuracy.md
  - speed.md
  - limits.md
  - architecture.md
  - api.md
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            extensions: [scripts/expand_docstrings.py]
            inherited_members: true
            show_root_heading: true
            show_source: false
            heading_level: 3
