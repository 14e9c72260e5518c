site_name: cfxkit
site_description: Explanations for recommenders, checked to be true
strict: true
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: material
  font: false  # or pages would fetch fonts from the network
  features: [content.code.copy, navigation.sections]
extra_css: [site.css]
validation:
  anchors: warn
hooks: [docs/generating.py]
markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_source: false
            show_if_no_docstring: true
            separate_signature: true
            show_signature_annotations: true
            members_order: source
            filters: ["!^_"]
            docstring_options: {warn_missing_types: false}
nav:
  - First run: index.md
  - Using it:
      - Your own data: data.md
      - Your own model: models.md
      - Swapping LLMs: llm.md
      - Pipelines and commands: pipeline.md
      - The report, and comparing runs: report.md
      - Asking about one user: questions.md
      - Workers, GPUs and the cache: scaling.md
      - The run folder: outputs.md
  - Extending it:
      - Plugin tutorial: tutorial.md
      - Plugins: plugins.md
      - Architecture: architecture.md
  - Methods:
      - Methods and metrics: methods.md
      - Checking explanations: verification.md
      - History filters: filters.md
      - Reasons first: reasons.md
  - Measurements:
      - Results: results.md
      - Speed and scale: speed.md
      - Reproducing LLM-filtered ACCENT: reproduction-popularity.md
      - Reproducing CausalX: reproduction-causalx.md
  - Reference:
      - Components: components.md
      - Python API: api.md
      - Conformance checks: checks.md
