# The most that policy.yaml may allow. Its limits and restrictions always apply.
version: 1
presets: [local]
limits: {timeout: 1h}
