# What does training on English, or on all five languages, give each language?
datasets:
  wikineural: {preset: wikineural}
grid:
  models: [xlm-r, mbert]
  languages: [en, fr, de, it, es]
  methods: [paper, ridge]
  protocols: [none, from-en, pooled]
protocols:
  from-en: {kind: seen, train: {languages: [en]}}
  pooled: {kind: seen, train: {languages: [en, fr, de, it, es]}}
