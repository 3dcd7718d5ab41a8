# Every method at 33 ways. MultiCoNER II's dev files stand in for its test files.
output: runs/multiconer
datasets:
  multiconer2: {preset: multiconer2, root: "${oc.env:HPC_NER_DATA}/multiconer2", splits: {test: val}}
grid:
  models: [xlm-r, mbert, distilbert, canine]
  languages: [en, fr, de, it, es]
  methods: [paper, ridge, proto, nnshot, structshot, proto-on-ridge, nnshot-on-ridge, structshot-on-ridge]
episodes: {test: 20}
