# Every method at 15 and 33 ways. MultiCoNER's dev file stands in for its test file.
output: runs/many-types
datasets:
  multinerd: {preset: multinerd, root: "${oc.env:HPC_NER_DATA}/multinerd", languages: [it]}
  multiconer2: {preset: multiconer2, root: "${oc.env:HPC_NER_DATA}/multiconer2", splits: {test: val}, languages: [en]}
grid:
  models: [xlm-r]
  languages: [en, it]
  shots: [1, 5]
  methods: [ridge, proto, nnshot, structshot, proto-on-ridge, nnshot-on-ridge, structshot-on-ridge]
