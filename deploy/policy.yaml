# What the agents of this pool may do.
version: 1
presets: [strict, protect-secrets, python, node]
limits: {timeout: 30m}
