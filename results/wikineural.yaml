# The three subword encoders and every method on WikiNEuRal's test files, at 100 episodes.
output: runs/wikineural
datasets:
  wikineural: {preset: wikineural, root: "${oc.env:HPC_NER_DATA}/wikineural"}
grid:
  models: [xlm-r, mbert, distilbert]
  languages: [en, fr, de, it, es]
  methods: [paper, ridge, proto, nnshot, structshot, proto-on-ridge, nnshot-on-ridge, structshot-on-ridge]
