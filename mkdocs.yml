site_name: lwm-gym
site_description: A Gymnasium environment around a frozen first-person video world model
strict: true
use_directory_urls: false  # so that site/index.html opens without a server
watch: [lwm_gym, agents]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the reader's own fonts, and no request to another host
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false  # a class lists its constructor's arguments
            filters: ["!^_", "^__call__$"]
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - Home: index.md
      - Tutorial: tutorial.md
      - The play page: play.md
      - Glossary: glossary.md
  - Using it:
      - The environment: env.md
      - Planners: planners.md
      - Extending: extending.md
      - Video: video.md
      - Reinforcement learning: rl.md
      - The suites: suites.md
      - Evaluating agents: benchmark.md
  - Models and data:
      - Bundled models: models.md
      - Data: data.md
      - Real footage: footage.md
      - Training: training.md
      - Official checkpoints: official.md
      - Nymeria: nymeria.md
  - Measurements and design:
      - Results: results.md
      - Performance: performance.md
      - Architecture: architecture.md
  - API reference:
      - lwm_gym: api/env.md
      - lwm_agents: api/agents.md
      - Records and protocols: api/records.md
