# Read by Zensical.
site_name: boxops
site_description: Box operations for object detectors
site_dir: build/site
use_directory_urls: false # so that the pages also open from disk
exclude_docs: "*.py"
watch: [boxops]

theme:
  font: false # the default loads fonts from another host
  icon:
    logo: material/vector-rectangle
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Dark mode }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Light mode }
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { returns_multiple_items: false, returns_named_value: false }
            docstring_section_style: list
            extensions: [docs/docstrings.py]
            filters: ["!^_", "^__(call|getitem)__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home: index.md
  - Tasks:
      - deploying.md
      - training.md
      - anchor-boxes.md
      - evaluation.md
      - scenes.md
      - graphs.md
      - startup.md
      - migrating.md
      - other-libraries.md
  - Look-up:
      - conventions.md
      - Capabilities: capabilities.md
      - backends.md
      - benchmarks.md
      - architecture.md
  - API reference:
      - api/heads.md
      - api/detections.md
      - api/suppression.md
      - api/boxes.md
      - api/overlap.md
      - api/anchors.md
      - api/training.md
      - api/multibox.md
      - api/tiles.md
      - api/evaluation.md
      - api/dropin.md
      - api/runtime.md
