# Text in which many sentences have no entity: the first 100 sentences of three corpora, with random queries.
output: runs/real-text
datasets:
  wnut17: {files: {test: "${oc.env:HPC_NER_DATA}/formats/wnut17_train.conll"}, languages: [en]}
  uner: {files: {test: "${oc.env:HPC_NER_DATA}/formats/uner_de_pud.iob2"}, languages: [de]}
  germeval: {files: {test: "${oc.env:HPC_NER_DATA}/formats/germeval2014_dev.tsv"}, tag_column: 3, languages: [de]}
grid:
  models: [xlm-r]
  languages: [en, de]
  methods: [ridge, proto, nnshot, structshot, structshot-on-ridge]
episodes: {query_sampler: random}
precision: fp32
