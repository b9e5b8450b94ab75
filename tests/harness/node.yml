# What the one-node cluster needs besides environment.yml. The harness installs it on first use.
channels: [conda-forge, nodefaults]
dependencies:
  - coredns=1.8.4
  - socat=1.8.1.3
