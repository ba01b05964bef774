site_name: Tenuto
site_dir: .dev/site
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /source/
hooks: [scripts/manual.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [unpack_typeddict]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials: [install.md, django.md, fastapi.md, flask.md]
  - How-to guides:
      - Write work:
          - jobs.md
          - activities.md
          - workflows.md
          - clients.md
          - transactions.md
          - schedules.md
          - flow-control.md
          - patterns.md
          - injection.md
          - testing.md
      - Serve users: [http.md, live.md, webhooks.md, large-payloads.md, services.md]
      - Operate:
          - production.md
          - deployment.md
          - replay.md
          - admin.md
          - context.md
          - encryption.md
          - troubleshooting.md
      - Adopt and extend: [moving.md, django-tasks.md, extensions.md, contributing.md]
  - Explanation: [concepts.md, job-or-workflow.md, guarantees.md, benchmarks.md]
  - Reference:
      - reference.md
      - settings.md
      - commands.md
      - frameworks.md
      - payloads.md
      - formats.md
      - glossary.md
