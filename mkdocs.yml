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
markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true, toc_depth: 3}}]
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
  - How it works: how-it-works.md
  - Using it:
      - Your own data: data.md
      - Your own model: models.md
      - Pipelines and commands: pipeline.md
      - Reading a run: outputs.md
      - Asking about one user: questions.md
  - Extending it:
      - Your first plugin: tutorial.md
      - Plugins: plugins.md
  - Going deeper:
      - Methods: methods.md
      - Checks in detail: verification.md
      - Ranking from reasons: reasons.md
      - Evidence: evidence.md
      - LLMs: llm.md
      - Workers, GPUs and the cache: scaling.md
  - Reference:
      - Components: components.md
      - Python API: api.md
      - Conformance checks: checks.md
      - Appendix: appendix.md
      - Architecture: architecture.md
  - Papers:
      - The papers: papers.md
      - Reproducing LLM-filtered ACCENT: reproduction-popularity.md
      - Reproducing CausalX: reproduction-causalx.md
