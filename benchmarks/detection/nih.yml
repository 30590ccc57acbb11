timezone: America/New_York
store: ../../.detection_cache/nih.db
models:
  chest-xray:
    source: {file: ../../../shared/data/nih-stream.csv.gz}
    reference: {from: 2019-10-01, to: 2019-12-31}
