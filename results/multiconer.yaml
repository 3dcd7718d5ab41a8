# Ridge and its rivals at 33 ways. MultiCoNER II's English dev file stands in for its test file.
output: runs/multiconer
datasets:
  multiconer2: {preset: multiconer2, root: "${oc.env:HPC_NER_DATA}/multiconer2", splits: {test: val}}
grid:
  models: [xlm-r]
  languages: [en]
  shots: [1, 5]
  methods: [ridge, proto, nnshot, structshot, proto-on-ridge, nnshot-on-ridge, structshot-on-ridge]
