# For .github/workflows/, in a repository with a matrix.toml and its lock.
# The repository variable WHEELMILL names what pip installs: the URL of wheelmill's wheel.
name: wheels
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

env:
  WHEELMILL: ${{ vars.WHEELMILL }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "$WHEELMILL"
      - id: plan
        run: |
          matrix=$(wheelmill plan matrix.toml --github-matrix --shards 20)
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"

  build:
    needs: plan
    name: ${{ matrix.shard }} ${{ matrix.name }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "$WHEELMILL"
      - uses: actions/cache/restore@v4
        with:
          path: steps.tar
          key: steps-${{ matrix.number }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: steps-${{ matrix.number }}-
      - run: if [ -f steps.tar ]; then wheelmill cache import steps.tar && rm steps.tar; fi
      # A job may take 6 hours. After the deadline, a rerun goes on from the saved cache.
      - run: wheelmill build matrix.toml --locked --shard "$SHARD" --store-max 9G --deadline 5h30m
        env:
          SHARD: ${{ matrix.shard }}
      - if: ${{ !cancelled() }}
        run: wheelmill cache export steps.tar --cache-max 450M
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: steps.tar
          key: steps-${{ matrix.number }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.number }}
          path: wheelhouse
          overwrite: true

  merge:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - run: pipx install "$WHEELMILL"
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: shards
      # A lone artifact is unpacked with no folder of its own.
      - run: find shards -name manifest.json -printf '%h\0' | xargs -0 wheelmill merge --out wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: wheelhouse
          path: wheelhouse
