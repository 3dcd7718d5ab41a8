# Every method on WikiNEuRal's test files, from the support set alone.
output: runs/wikineural
datasets:
  wikineural: {preset: wikineural, root: "${oc.env:HPC_NER_DATA}/wikineural"}
grid:
  models: [xlm-r, mbert, distilbert, canine]
  languages: [en, fr, de, it, es]
  methods: [paper, ridge, proto, nnshot, structshot, proto-on-ridge, nnshot-on-ridge, structshot-on-ridge]
