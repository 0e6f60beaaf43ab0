# Include this from .gitlab-ci.yml, and set HIGHWATER_IMAGE to an image built from examples/ci/Dockerfile.
#
# The sandbox needs user namespaces, /dev/fuse, /dev/net/tun and an unmasked /proc. A job cannot ask for those, so
# it needs a runner with the tag `privileged`, and with this in its config.toml:
#
#   [runners.docker]
#     privileged = true
stages: [test, report]

highwater:
  stage: test
  image: $HIGHWATER_IMAGE
  tags: [privileged]
  parallel: 3
  timeout: 1h
  variables:
    HIGHWATER_CACHE: $CI_PROJECT_DIR/.highwater
    HIGHWATER_TARGET: kafka:4.1.2
  cache:
    key: highwater-$HIGHWATER_TARGET
    paths: [.highwater/kafka]
    when: always
  script:
    - >-
      highwater campaign --target "$HIGHWATER_TARGET" --sandbox on --runs 30 --time-limit 45m
      --seed "$CI_PIPELINE_ID" --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --out "shards/$CI_NODE_INDEX"
  artifacts:
    when: always
    paths: [shards]
    expire_in: 1 day

# It also fails if a shard never reported.
highwater-report:
  stage: report
  image: $HIGHWATER_IMAGE
  when: always
  dependencies: [highwater]
  script:
    - highwater report shards/* --out highwater
  artifacts:
    when: always
    paths: [highwater]
    reports:
      junit: highwater/junit.xml
