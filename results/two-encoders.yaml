# The part of three-corpora.yaml whose report is published, with intervals and tests.
output: runs/two-encoders
datasets:
  wikineural: {preset: wikineural, root: "${oc.env:HPC_NER_DATA}/wikineural"}
  multinerd: {preset: multinerd, root: "${oc.env:HPC_NER_DATA}/multinerd", languages: [it]}
  multiconer2: {preset: multiconer2, root: "${oc.env:HPC_NER_DATA}/multiconer2", splits: {test: val}, languages: [de]}
grid:
  models: [xlm-r, mbert]
  languages: [en, fr, de, it, es]
  methods: [paper, ridge, proto, nnshot, structshot, proto-on-ridge, nnshot-on-ridge, structshot-on-ridge]
precision: fp32
