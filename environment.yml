channels: [conda-forge]
dependencies:
  - cli11=2.7.2
  - cmake
  - cpp-httplib=0.43.2
  - fmt=12.1.0
  - indicators=2.3
  - libhwy=1.4.0
  - libutf8proc=2.11.3
  - ninja
  - nlohmann_json=3.12.0
  - openssl=3
  - pcre2=10.47
  - spdlog=1.17.0
