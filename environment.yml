# The compilers and libraries that Paribus needs, without root. See docs/install.md.
name: paribus
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cmake >=3.22
  - git
  - ninja
  - hdf5
  - jansson
  - libdeflate
  - libgomp
  - liblzf
  - libopenblas =*=*openmp*
  - libutf8proc
  - libxgboost =*=cpu*
  - openblas
  - readstat
  - xxhash
  - zlib
  - python >=3.10
  - numpy
  - pip
