# A short training on English, tested on English and German. The val file stands in for the train file.
output: runs/trained
datasets:
  wikineural: {preset: wikineural, root: "${oc.env:HPC_NER_DATA}/wikineural", splits: {train: val}}
grid:
  models: [distilbert]
  languages: [en, de]
  methods: [paper, ridge, structshot]
  protocols: [from-en]
protocols:
  from-en: {kind: seen, train: {languages: [en]}}
episodes: {test: 20, val: 4}
train: {max_episodes: 100, validate_every: 50, shots: [1], encoder_lr: 1.0e-4}
