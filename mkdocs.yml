site_name: xaikit
site_description: Run many explanation methods on one tabular model, and compare them.
use_directory_urls: false # so that the built manual opens from disk

theme:
  name: readthedocs
  highlightjs: false # it would be fetched from elsewhere
extra_css: [manual.css]

nav:
  - A first review: index.md
  - Validating and pricing:
      - The review: review.md
      - Weak segments: segments.md
      - Drift, mix and model: drift.md
      - Fairness: fairness.md
      - Decisions and reasons: decisions.md
      - Detection and false alarms: detection.md
      - Factors, money and interactions: factors.md
      - Frequency times severity: products.md
      - White boxes: white-boxes.md
      - Tariffs: tariffs.md
  - Comparing explanations:
      - Comparing methods: comparing.md
      - Trust and disagreement: trust.md
      - Which method should I use?: which-method.md
      - Studies of methods: studies.md
      - Regions: regions.md
      - Groups of columns: groups.md
      - Every class, and cross-validation: outputs.md
      - Large data and slow models: scale.md
      - From shap, midr and DALEX: migrating.md
  - Writing plugins:
      - An explainer or an adapter: plugins.md
      - A check or a metric: checks.md
  - Reference:
      - Glossary: glossary.md
      - Methods: methods.md
      - Models: models.md
      - ONNX and PyTorch: other-frameworks.md
      - Command line: command-line.md
      - Saved studies: saved-format.md
      - Limits: limits.md
      - Performance: performance.md
      - Architecture: architecture.md
  - API:
      - xaikit: api/xaikit.md
      - Explainers: api/explainers.md
      - Plots: api/plots.md
      - Extending: api/extend.md
      - Testing: api/testing.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., explainers]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            members: true
            show_bases: false
            show_source: false
            show_root_toc_entry: false
            show_root_full_path: false
