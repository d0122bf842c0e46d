#!/usr/bin/env bash
# A whole Nutch life cycle, with bin/nutch replaced by cobnut.
# usage: NUTCH_CONF_DIR=conf nutch-life-cycle.sh SEEDS DIR
set -euo pipefail
seeds=$1
crawl=$2

# The embedded index needs no server. Leave this out to use the writers of your own conf folder.
writers=(-D 'plugin.includes=${plugin.includes}|indexer-local')
# By default the web graph leaves out the links within a site, and this crawl may have no others.
graph=(-D link.ignore.internal.host=false -D link.ignore.internal.domain=false -D link.ignore.limit.domain=false)

cobnut config --check
cobnut inject "$crawl/crawldb" "$seeds"

for round in 1 2 3; do
  echo "Round $round"
  cobnut generate "$crawl/crawldb" "$crawl/segments" -topN 1000
  segment=$(ls -d "$crawl"/segments/* | tail -1)
  cobnut fetch "$segment"
  cobnut parse "$segment"
  cobnut updatedb "$crawl/crawldb" "$segment"
done

cobnut updatehostdb -hostdb "$crawl/hostdb" -crawldb "$crawl/crawldb"
cobnut readhostdb "$crawl/hostdb" "$crawl/out/hosts"

cobnut webgraph "${graph[@]}" -webgraphdb "$crawl/webgraphdb" -segmentDir "$crawl/segments"
cobnut linkrank "${graph[@]}" -webgraphdb "$crawl/webgraphdb"
cobnut scoreupdater -crawldb "$crawl/crawldb" -webgraphdb "$crawl/webgraphdb"

cobnut invertlinks "$crawl/linkdb" -dir "$crawl/segments"
cobnut dedup "$crawl/crawldb"
cobnut index "${writers[@]}" "$crawl/crawldb" -linkdb "$crawl/linkdb" -dir "$crawl/segments"
cobnut clean "${writers[@]}" "$crawl/crawldb"

cobnut mergesegs "$crawl/merged/segments" -dir "$crawl/segments"
cobnut mergedb "$crawl/merged/crawldb" "$crawl/crawldb"
cobnut mergelinkdb "$crawl/merged/linkdb" "$crawl/linkdb"

cobnut readdb "$crawl/merged/crawldb" -stats
cobnut readdb "$crawl/merged/crawldb" -topN 10 "$crawl/out/top"
cobnut readseg -list -dir "$crawl/merged/segments"
cobnut dump -segment "$crawl/merged/segments" -outputDir "$crawl/out/files"
cobnut warc "$crawl/out/warc" -dir "$crawl/merged/segments"
