# Four encoders and every method on three corpora. MultiCoNER II's dev files stand in for its test files.
output: runs/three-corpora
datasets:
  wikineural: {preset: wikineural, root: "${oc.env:HPC_NER_DATA}/wikineural"}
  multinerd: {preset: multinerd, root: "${oc.env:HPC_NER_DATA}/multinerd", languages: [it]}
  multiconer2: {preset: multiconer2, root: "${oc.env:HPC_NER_DATA}/multiconer2", splits: {test: val}}
grid:
  models: [xlm-r, mbert, distilbert, canine]
  languages: [en, fr, de, it, es]
  methods: [paper, ridge, proto, nnshot, structshot, proto-on-ridge, nnshot-on-ridge, structshot-on-ridge]
precision: bf16
