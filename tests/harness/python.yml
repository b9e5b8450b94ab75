# Builds and checks the Python example. The harness installs it on first use.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  - pip:
      - componentize-py==0.25.1
      - mypy==2.5.0
      - ruff==0.17.8
