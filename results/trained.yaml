# No training, and a short one on English under three seeds. The val files stand in for the train files.
output: runs/trained
datasets:
  wikineural: {preset: wikineural, root: "${oc.env:HPC_NER_DATA}/wikineural", splits: {train: val}}
grid:
  models: [distilbert]
  languages: [en, de]
  methods: [paper, ridge, structshot]
  protocols: [none, from-en]
  seeds: [0, 1, 2]
protocols:
  from-en: {kind: seen, train: {languages: [en]}}
episodes: {val: 4}
train: {max_episodes: 100, validate_every: 50, shots: [1], encoder_lr: 1.0e-4}
precision: fp32
