# For Zensical. scripts/manual.py gathers the pages.
site_name: Tenuto
docs_dir: .dev/manual
site_dir: .dev/site
dev_addr: 127.0.0.1:8000
use_directory_urls: false

theme:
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
            docstring_options: { warnings: false }
            docstring_section_style: list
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
          - hooks.md
          - activities.md
          - workflows.md
          - clients.md
          - transactions.md
          - schedules.md
          - flow-control.md
          - batched-jobs.md
          - patterns.md
          - injection.md
          - testing.md
          - development.md
      - Serve users: [http.md, live.md, webhooks.md, large-payloads.md, services.md]
      - Operate:
          - production.md
          - deployment.md
          - monitoring.md
          - operating.md
          - runbook.md
          - versioning.md
          - replay.md
          - dashboard.md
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
      - CHANGELOG.md
      - Signatures:
          - tenuto: api/tenuto.md
          - tenuto.ext: api/tenuto.ext.md
          - tenuto.sentry: api/tenuto.sentry.md
          - tenuto.sqlalchemy: api/tenuto.sqlalchemy.md
          - tenuto.testing: api/tenuto.testing.md
          - tenuto_django: api/tenuto_django.md
          - tenuto_django.middleware: api/tenuto_django.middleware.md
          - tenuto_django.http: api/tenuto_django.http.md
          - tenuto_django.admin: api/tenuto_django.admin.md
          - tenuto_django.tasks: api/tenuto_django.tasks.md
          - tenuto_fastapi: api/tenuto_fastapi.md
          - tenuto_fastapi.http: api/tenuto_fastapi.http.md
          - tenuto_flask: api/tenuto_flask.md
          - tenuto_flask.http: api/tenuto_flask.http.md
