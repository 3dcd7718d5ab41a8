# Pre-trained encoders and the support set alone. For a local copy add datasets.wikineural.root=DIR.
datasets:
  wikineural: {preset: wikineural}
grid:
  models: [mbert, xlm-r]
  languages: [en, de]
  shots: [1, 3, 5]
  methods: [paper, ridge]
  protocols: [none]
