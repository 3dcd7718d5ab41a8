# Section 2 of Bouabdallaoui et al. (2025), doi:10.11591/ijeecs.v40.i2.pp745-757: 225 cells.
# docs/method.md explains each setting that the paper leaves open. Add a site: grid paper my-site.yaml
datasets:
  wikineural: {preset: wikineural}
  multinerd: {preset: multinerd}
  multiconer2: {preset: multiconer2, types: fine}
grid:
  models: [xlm-r, mbert, distilbert, canine, mt5]
  languages: [en, fr, de, it, es]
  shots: [1, 3, 5]
  methods: [paper]
  protocols: [seen]
episodes: {test: 100, ways: all, support_sampler: sentences, query_sampler: stratified}
augment: {enabled: true}
methods:
  paper: {steps: 10, lr: 1.0e-3, weight_decay: 0.01, dropout: 0.1, gamma: 2.0, init_gain: 1.0, later_pieces: continuation}
  seq2seq: {steps: 5, lr: 5.0e-5, weight_decay: 0.01, support_batch: 16, query_batch: 32, beams: 4, decoding: free}
train:
  max_episodes: 6000 # 30 epochs of 200 episodes
  validate_every: 200
  patience: 5
  shots: [1, 3, 5]
  encoder_lr: 5.0e-5
  head_lr: 1.0e-3
  weight_decay: 0.01
  beta1: 0.9
  beta2: 0.999
  eps: 1.0e-8
  warmup: 0.1
  episodes_per_step: 2
  clip: 1.0
  query_batch: 32
  val_decoding: free
