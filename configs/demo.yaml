# The whole pipeline on a laptop. The sample in demo/ is model-written and model-labelled: it is not a benchmark.
datasets:
  demo-sample:
    files: {train: "demo/{lang}_train.conll", test: "demo/{lang}_test.conll"}
grid:
  models: [distilbert]
  languages: [en, de]
  shots: [1, 3]
  methods: [paper, ridge]
  protocols: [none, from-en]
protocols:
  from-en: {kind: seen, train: {languages: [en]}}
episodes: {test: 10, val: 4, query: 8}
train: {max_episodes: 60, validate_every: 30, shots: [1], encoder_lr: 1.0e-4}
