# Every method at 15 ways, on MultiNERD's Italian test file.
output: runs/multinerd
datasets:
  multinerd: {preset: multinerd, root: "${oc.env:HPC_NER_DATA}/multinerd"}
grid:
  models: [xlm-r, mbert, distilbert, canine]
  languages: [it]
  methods: [paper, ridge, proto, nnshot, structshot, proto-on-ridge, nnshot-on-ridge, structshot-on-ridge]
episodes: {test: 40}
