# A .gitlab-ci.yml, for a repository with a matrix.toml and its lock.
# The CI variable WHEELMILL names what pip installs: the URL of wheelmill's wheel.
default:
  image: python:3.12
  before_script:
    - pip install "$WHEELMILL"

build:
  stage: build
  parallel: 4
  timeout: 3h
  cache:
    key: steps-$CI_NODE_INDEX
    paths: [steps.tar]
    when: always
  script:
    - if [ -f steps.tar ]; then wheelmill cache import steps.tar && rm steps.tar; fi
    - wheelmill build matrix.toml --locked --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --out "shards/$CI_NODE_INDEX" --deadline 2h40m
  after_script:
    - wheelmill cache export steps.tar --cache-max 2G
  # 75: the deadline came first, and the next try goes on from the saved cache.
  retry:
    max: 2
    exit_codes: 75
  artifacts:
    paths: [shards]
    when: always

merge:
  stage: deploy
  script:
    - wheelmill merge shards/* --out wheelhouse
  artifacts:
    paths: [wheelhouse]
