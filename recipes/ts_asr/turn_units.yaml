# Turns cut at any word against whole phrases, with the decoder frozen and trained. All are tested on
# mixtures of whole utterances, at the length of training.
recipe: ts_asr
config: small.yaml
options:
  trainer.max_steps: 400
  trainer.limit_val_batches: 0
  data.test_sessions: 100
  data.test_changes: {turn_unit: utterance, bridge: 2, silence: 0.1, overlap: 0.3}
plot: [simulated tcpwer]
arms:
  words, decoder frozen: {data.changes: {turn_unit: word}}
  phrases, decoder frozen: {data.changes: {turn_unit: phrase}}
  words, decoder trained: {data.changes: {turn_unit: word}, model.decoder_rate: 5.0e-5}
  phrases, decoder trained: {data.changes: {turn_unit: phrase}, model.decoder_rate: 5.0e-5}
