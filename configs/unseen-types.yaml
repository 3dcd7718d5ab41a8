# Few-shot in the strict sense. All three protocols are tested on the same episodes of the five medical types.
datasets:
  multiconer2: {preset: multiconer2}
  wikineural: {preset: wikineural, languages: []} # only trained on
grid:
  models: [xlm-r]
  languages: [en, de]
  methods: [paper, ridge]
  protocols: [untrained, other-types, other-corpus]
protocols:
  untrained:
    kind: none
    test_types: &medical [AnatomicalStructure, Disease, MedicalProcedure, Medication/Vaccine, Symptom]
  other-types: {kind: unseen, test_types: *medical, val_types: [Clothing, Drink, Food, OtherPROD, Vehicle]}
  other-corpus: {kind: transfer, source: wikineural, test_types: *medical}
episodes: {ways: 5}
