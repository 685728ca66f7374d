channels: [conda-forge]
dependencies:
  - gmock=1.17.0
  - gtest=1.17.0
