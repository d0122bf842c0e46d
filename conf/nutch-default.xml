<?xml version="1.0" encoding="UTF-8"?>
<!-- The defaults of the core; plugins declare their own. Put your changes in nutch-site.xml. -->
<configuration>

  <!-- The crawl -->
  <property type="path|host|domain|any">
    <name>crawl.scope</name><value>host</value>
    <description>Where links are followed: under a seed's folder, on a seed's host and port, within a seed's
      domain, or anywhere. Where a seed redirects to counts as a seed.</description>
  </property>
  <property type="int" min="1">
    <name>crawl.top.n</name><value>50000</value>
    <description>The most URLs in one round.</description>
  </property>
  <property type="int">
    <name>crawl.max.pages</name><value>-1</value>
    <description>End a run after this many pages; -1 is no limit.</description>
  </property>
  <property type="int">
    <name>crawl.max.depth</name><value>-1</value>
    <description>Fetch only URLs within this many links of a seed; -1 is no limit. With a limit, the sitemaps
      in robots.txt are not read.</description>
  </property>
  <property>
    <name>crawl.max.time</name><value>-1</value>
    <description>End a run after this long: seconds, or a time such as 90s or 1h30m; -1 is no limit.</description>
  </property>
  <property type="bool">
    <name>crawl.parse</name><value>true</value>
    <description>Parse what is fetched. If false, a later run with true parses what was stored.</description>
  </property>
  <property type="bool">
    <name>crawl.index</name><value>true</value>
    <description>Send each round's changes to the index writers.</description>
  </property>
  <property type="float">
    <name>crawl.round.seconds</name><value>120</value>
    <description>A round gives a host no more URLs than its delay lets through in this time, and stops
      fetching at twice this time; -1 is no limit.</description>
  </property>
  <property type="float" min="0">
    <name>crawl.wait.max</name><value>60</value>
    <description>With nothing due, wait this many seconds for a resting host or a retry rather than end the
      run.</description>
  </property>
  <property type="bool">
    <name>crawl.retry.on.start</name><value>true</value>
    <description>A new run asks at once for URLs and hosts that had a passing failure.</description>
  </property>
  <property type="bool">
    <name>crawl.sitemaps</name><value>true</value>
    <description>Read the sitemaps that robots.txt names.</description>
  </property>
  <property type="bool">
    <name>crawl.canonical</name><value>true</value>
    <description>Count a page as a duplicate of its rel=canonical target, once that is fetched and has nearly
      the same text.</description>
  </property>
  <property type="bool">
    <name>crawl.traps</name><value>true</value>
    <description>Set aside the URLs of endless parts of a site.</description>
  </property>
  <property type="int" min="1">
    <name>crawl.traps.repeats.max</name><value>3</value>
    <description>How often a run of path segments, or a query parameter, may repeat.</description>
  </property>
  <property type="int" min="2">
    <name>crawl.traps.identical.levels</name><value>10</value>
    <description>Stop following links from pages with the same text once these have led to nothing
    new over this many levels.</description>
  </property>
  <property type="int" min="2">
    <name>crawl.traps.identical.pages</name><value>200</value>
    <description>Or over this many pages.</description>
  </property>
  <property type="int" min="2">
    <name>crawl.traps.calendar.levels</name><value>50</value>
    <description>The same for dated pages that differ only in their dates.</description>
  </property>
  <property type="int" min="2">
    <name>crawl.traps.calendar.pages</name><value>500</value>
    <description>Or over this many pages.</description>
  </property>
  <property type="int" min="2">
    <name>crawl.traps.numbered.levels</name><value>3000</value>
    <description>The same for pages that differ only in numbers.</description>
  </property>
  <property type="int" min="2">
    <name>crawl.traps.numbered.pages</name><value>100000</value>
    <description>Or over this many pages.</description>
  </property>

  <!-- Running tasks -->
  <property>
    <name>dag.engine</name><value>local</value>
    <description>Where tasks run: local (worker processes), inline (in this process, for debugging) or another
      installed engine.</description>
  </property>
  <property type="int" min="0">
    <name>dag.workers</name><value>0</value>
    <description>How many tasks compute at once; 0 is one for each core.</description>
  </property>
  <property type="int" min="1">
    <name>dag.task.attempts</name><value>4</value>
    <description>How often a task is tried before the command fails.</description>
  </property>
  <property type="int" min="1">
    <name>mapreduce.task.timeout</name><value>600000</value>
    <description>Milliseconds after which a task that makes no progress is killed and tried
      again.</description>
  </property>

  <!-- Plugins -->
  <property>
    <name>plugin.includes</name><value>protocol-http|urlfilter-regex|parse-(html|pdf|text)|index-(basic|anchor)|indexer-local|scoring-opic|urlnormalizer-(basic|regex|pass)</value>
    <description>A regular expression for the ids of the enabled plugins.</description>
  </property>
  <property>
    <name>plugin.excludes</name><value></value>
    <description>A regular expression for ids to leave out even so.</description>
  </property>
  <property>
    <name>urlnormalizer.order</name><value>urlnormalizer-basic urlnormalizer-regex</value>
    <description>The normalizers that run first, by id or class name. The others follow.</description>
  </property>
  <property type="int" min="1">
    <name>urlnormalizer.loop.count</name><value>1</value>
    <description>How often the normalizers run over a URL that keeps changing.</description>
  </property>
  <property>
    <name>urlfilter.order</name><value></value>
    <description>The order of all URL filters, by id or class name. Blank: as in
      plugin.includes.</description>
  </property>
  <property>
    <name>htmlparsefilter.order</name><value></value>
    <description>The same for parse filters.</description>
  </property>
  <property>
    <name>scoring.filter.order</name><value></value>
    <description>The same for scoring filters.</description>
  </property>
  <property>
    <name>indexingfilter.order</name><value></value>
    <description>The same for indexing filters.</description>
  </property>
  <property>
    <name>db.signature.class</name><value>signature-md5</value>
    <description>The plugin that fingerprints pages, by id or Nutch class name.</description>
  </property>
  <property>
    <name>db.fetch.schedule.class</name><value>schedule-default</value>
    <description>The plugin that decides when pages are fetched again, by id or Nutch class
      name.</description>
  </property>

  <!-- Safety -->
  <property type="bool">
    <name>http.tls.certificates.check</name><value>true</value>
    <description>Verify TLS certificates.</description>
  </property>
  <property type="bool">
    <name>fetcher.private.addresses.allow</name><value>false</value>
    <description>Connect to private, loopback and link-local addresses for any URL, not only on a seed's own
      host and port.</description>
  </property>
  <property type="bool">
    <name>file.outside.seeds.allow</name><value>false</value>
    <description>Read file: URLs outside the seeds' folders.</description>
  </property>

  <!-- Who is asking -->
  <property>
    <name>http.agent.name</name><value>cobnut</value>
    <description>The crawler's name in the User-Agent header and in robots.txt.</description>
  </property>
  <property>
    <name>http.agent.version</name><value></value>
    <description>The version in the User-Agent header; by default cobnut's.</description>
  </property>
  <property>
    <name>http.agent.description</name><value></value>
    <description>A few words for the User-Agent header.</description>
  </property>
  <property>
    <name>http.agent.url</name><value></value>
    <description>A page about your crawl, for the User-Agent header.</description>
  </property>
  <property>
    <name>http.agent.email</name><value></value>
    <description>A contact address for the User-Agent header.</description>
  </property>

  <!-- robots.txt -->
  <property type="list">
    <name>http.robots.agents</name><value></value>
    <description>Further names whose robots.txt rules apply.</description>
  </property>
  <property type="list">
    <name>http.robot.rules.allowlist</name><value></value>
    <description>Hosts, with their subdomains, whose robots.txt is not read. Only for sites that have given
      you leave.</description>
  </property>
  <property type="bool">
    <name>http.robots.403.allow</name><value>true</value>
    <description>Whether a 403 for robots.txt allows everything, rather than nothing.</description>
  </property>
  <property type="bool">
    <name>http.robots.503.defer.visits</name><value>true</value>
    <description>Request nothing from a host while its robots.txt answers 429 or 5xx.</description>
  </property>
  <property type="int" min="0">
    <name>http.robots.503.defer.visits.retries</name><value>3</value>
    <description>How often a failing robots.txt is asked for again before its host is put off.</description>
  </property>
  <property type="int" min="0">
    <name>http.robots.503.defer.visits.delay</name><value>300000</value>
    <description>For how many milliseconds a failing host is put off.</description>
  </property>
  <property type="int" min="0">
    <name>http.robots.redirect.max</name><value>5</value>
    <description>How many redirects are followed for robots.txt.</description>
  </property>

  <!-- Politeness -->
  <property type="float" min="0">
    <name>fetcher.server.delay</name><value>1.0</value>
    <description>Seconds between requests to one queue.</description>
  </property>
  <property type="float" min="0">
    <name>fetcher.server.min.delay</name><value>${fetcher.server.delay}</value>
    <description>The same, when fetcher.threads.per.queue is above 1.</description>
  </property>
  <property type="int" min="1">
    <name>fetcher.threads.per.queue</name><value>1</value>
    <description>Requests in flight for one queue.</description>
  </property>
  <property type="int" min="1">
    <name>fetcher.threads.fetch</name><value>512</value>
    <description>Requests in flight for one fetch task.</description>
  </property>
  <property type="int" min="0">
    <name>fetcher.tasks</name><value>0</value>
    <description>How many fetch tasks share the queues; 0 is one for every four workers.</description>
  </property>
  <property type="byHost|byDomain|byIP">
    <name>fetcher.queue.mode</name><value>byHost</value>
    <description>What one queue stands for.</description>
  </property>
  <property type="float" min="0">
    <name>fetcher.min.crawl.delay</name><value>${fetcher.server.delay}</value>
    <description>The least delay for a host that gives a Crawl-delay.</description>
  </property>
  <property type="float">
    <name>fetcher.max.crawl.delay</name><value>30</value>
    <description>A host that asks for a longer Crawl-delay is put off and reported; -1 accepts
      any.</description>
  </property>
  <property type="float" min="0">
    <name>fetcher.rest.max</name><value>30</value>
    <description>A Retry-After of up to this many seconds is waited out within the round.</description>
  </property>
  <property type="bool">
    <name>fetcher.parse</name><value>false</value>
    <description>Have the fetch command parse too. `cobnut crawl` goes by crawl.parse.</description>
  </property>
  <property type="int" min="0">
    <name>fetcher.retries</name><value>2</value>
    <description>How often a passing failure is retried at once.</description>
  </property>
  <property type="int">
    <name>fetcher.max.exceptions.per.queue</name><value>5</value>
    <description>After this many unanswered requests in a row a host is checked, and put off if it is dead; -1
      never checks.</description>
  </property>
  <property type="float">
    <name>fetcher.timelimit.mins</name><value>-1</value>
    <description>Minutes after which a fetch starts no more requests; the rest stay due. -1 is no
      limit.</description>
  </property>

  <!-- Requests -->
  <property type="float">
    <name>http.time.limit</name><value>60</value>
    <description>Seconds for a whole response; -1 is no limit.</description>
  </property>
  <property type="int">
    <name>http.content.limit</name><value>33554432</value>
    <description>Bytes of a body that are kept, before and after decompression; -1 is no limit.</description>
  </property>
  <property type="bool">
    <name>http.partial.truncated</name><value>true</value>
    <description>Keep a body whose connection broke each time, flagged as truncated, if no whole version is
      stored.</description>
  </property>
  <property type="bool">
    <name>http.enable.if.modified.since.header</name><value>true</value>
    <description>Send If-Modified-Since and If-None-Match for stored pages.</description>
  </property>
  <property type="int">
    <name>http.redirect.max</name><value>10</value>
    <description>How many redirects are followed at once. Further ones wait for the next round.</description>
  </property>
  <property type="bool">
    <name>http.redirect.max.exceeded.skip</name><value>false</value>
    <description>Drop those further redirects instead.</description>
  </property>
  <property type="int" min="0">
    <name>http.redirect.chain.max</name><value>20</value>
    <description>The longest chain of redirects, over all rounds.</description>
  </property>
  <property type="bool">
    <name>mime.type.magic</name><value>true</value>
    <description>Judge a body's type by its bytes as well as by its header.</description>
  </property>
  <property type="int">
    <name>sitemap.size.max</name><value>52428800</value>
    <description>Bytes of a sitemap that are read, after decompression; -1 is no limit.</description>
  </property>
  <property type="int" min="0">
    <name>sitemap.interval</name><value>86400</value>
    <description>Seconds between fetches of a sitemap.</description>
  </property>

  <!-- Parsing -->
  <property type="float">
    <name>parser.timeout</name><value>30</value>
    <description>Seconds for parsing one page; -1 leaves it to mapreduce.task.timeout.</description>
  </property>
  <property type="bool">
    <name>parser.skip.truncated</name><value>false</value>
    <description>Leave truncated bodies unparsed.</description>
  </property>
  <property type="bool">
    <name>parser.skip.truncated.by.length</name><value>false</value>
    <description>Skip only those whose Content-Length is above the bytes kept, as Nutch does.</description>
  </property>
  <property type="bool">
    <name>parser.store.text</name><value>true</value>
    <description>Keep the text of pages.</description>
  </property>
  <property type="bool">
    <name>parser.delete.failed.parse</name><value>false</value>
    <description>Give pages that cannot be parsed the status db_parse_failed.</description>
  </property>
  <property>
    <name>parse.plugin.file</name><value>parse-plugins.xml</value>
    <description>The file that says which parsers to try for a type. Without it, parsers get the types that
      they claim.</description>
  </property>
  <property type="bool">
    <name>parse.normalize.urls</name><value>true</value>
    <description>Normalize links.</description>
  </property>
  <property type="bool">
    <name>parse.filter.urls</name><value>true</value>
    <description>Filter links.</description>
  </property>
  <property type="int">
    <name>db.max.outlinks.per.page</name><value>200000</value>
    <description>Links that are followed from one page; -1 is no limit.</description>
  </property>
  <property type="int">
    <name>db.max.outlink.length</name><value>4096</value>
    <description>Characters in a URL; -1 is no limit.</description>
  </property>
  <property type="bool">
    <name>db.ignore.internal.links</name><value>false</value>
    <description>Drop links within a host.</description>
  </property>
  <property type="bool">
    <name>db.ignore.external.links</name><value>false</value>
    <description>Drop links to other hosts.</description>
  </property>
  <property type="byHost|byDomain">
    <name>db.ignore.external.links.mode</name><value>byHost</value>
    <description>What those two settings compare.</description>
  </property>
  <property type="bool">
    <name>db.ignore.also.redirects</name><value>true</value>
    <description>Apply those two settings to redirects too.</description>
  </property>
  <property type="list">
    <name>db.parsemeta.to.crawldb</name><value></value>
    <description>Keys of parse metadata to copy into the crawl database.</description>
  </property>

  <!-- The crawl database -->
  <property type="float">
    <name>db.score.injected</name><value>1.0</value>
    <description>A seed's score.</description>
  </property>
  <property type="bool">
    <name>db.score.redirect.inherit</name><value>true</value>
    <description>A redirect passes its score to its target.</description>
  </property>
  <property type="int" min="0">
    <name>db.fetch.interval.default</name><value>2592000</value>
    <description>Seconds between fetches of a page.</description>
  </property>
  <property type="int" min="1">
    <name>db.fetch.interval.max</name><value>7776000</value>
    <description>The most seconds that any URL waits.</description>
  </property>
  <property type="int" min="0">
    <name>db.fetch.retry.delay</name><value>600</value>
    <description>Seconds before a URL that failed is due again.</description>
  </property>
  <property type="float" min="1">
    <name>db.fetch.retry.backoff</name><value>3</value>
    <description>What that wait is multiplied by with each further failure.</description>
  </property>
  <property type="int" min="1">
    <name>db.fetch.retry.max</name><value>10</value>
    <description>A URL that fails this many times in a row counts as gone.</description>
  </property>
  <property type="bool">
    <name>db.fetch.retry.demote</name><value>false</value>
    <description>As in Nutch, a failure makes a fetched page db_unfetched, and a 401 or a temporary
    redirect removes it at once.</description>
  </property>
  <property type="bool">
    <name>db.update.additions.allowed</name><value>true</value>
    <description>Add the URLs that are found.</description>
  </property>
  <property type="bool">
    <name>db.update.purge.404</name><value>false</value>
    <description>Forget db_gone URLs at the next update.</description>
  </property>
  <property type="bool">
    <name>db.update.purge.orphans</name><value>false</value>
    <description>Forget db_orphan URLs at the next update.</description>
  </property>
  <property type="none|host|domain">
    <name>dedup.group</name><value>none</value>
    <description>Look for duplicates only within each host or domain.</description>
  </property>
  <property type="list">
    <name>dedup.order</name><value>score,urlLength</value>
    <description>Which of a set of duplicates is kept, by score, fetchTime, httpsOverHttp and urlLength. The
      URL breaks ties.</description>
  </property>

  <!-- Choosing what to fetch -->
  <property type="int">
    <name>generate.max.count</name><value>-1</value>
    <description>The most URLs of one host or domain in a segment; -1 is no limit.</description>
  </property>
  <property type="host|domain">
    <name>generate.count.mode</name><value>host</value>
    <description>What generate.max.count counts.</description>
  </property>
  <property type="float">
    <name>generate.min.score</name><value>0</value>
    <description>Leave out URLs whose sort value is lower.</description>
  </property>
  <property type="int">
    <name>generate.min.interval</name><value>-1</value>
    <description>Leave out URLs whose interval is longer; -1 leaves none out.</description>
  </property>
  <property>
    <name>generate.restrict.status</name><value></value>
    <description>Fetch only URLs with this status, such as db_unfetched.</description>
  </property>
  <property>
    <name>generate.expr</name><value></value>
    <description>Fetch only URLs for which this JEXL expression is true.</description>
  </property>
  <property>
    <name>generate.max.count.expr</name><value></value>
    <description>A JEXL expression on a host's counts from updatehostdb that replaces generate.max.count.</description>
  </property>
  <property>
    <name>generate.fetch.delay.expr</name><value></value>
    <description>One that gives the milliseconds between requests to that host.</description>
  </property>
  <property>
    <name>generate.hostdb</name><value></value>
    <description>The host database with those counts; by default the crawl's own.</description>
  </property>
  <property type="bool">
    <name>crawldb.url.filters</name><value>false</value>
    <description>Before a run or after updatedb, remove the known URLs that the filters now refuse.</description>
  </property>
  <property type="bool">
    <name>crawldb.url.normalizers</name><value>false</value>
    <description>At the same times, normalize the known URLs again.</description>
  </property>
  <property type="bool">
    <name>generate.update.crawldb</name><value>false</value>
    <description>Mark generated URLs, so that another generate before updatedb picks others.</description>
  </property>
  <property type="int" min="0">
    <name>crawl.gen.delay</name><value>604800000</value>
    <description>Milliseconds after which that mark lapses.</description>
  </property>

  <!-- Links and the index -->
  <property type="bool">
    <name>linkdb.ignore.internal.links</name><value>false</value>
    <description>Leave links within a host out of the link database.</description>
  </property>
  <property type="bool">
    <name>linkdb.ignore.external.links</name><value>false</value>
    <description>Leave links between hosts out of the link database.</description>
  </property>
  <property type="int" min="0">
    <name>linkdb.max.anchor.length</name><value>100</value>
    <description>Characters of an anchor that the link database keeps.</description>
  </property>
  <property type="int" min="0">
    <name>linkdb.max.inlinks</name><value>10000</value>
    <description>Inbound links that indexing filters see for one page.</description>
  </property>
  <property type="bool">
    <name>indexer.skip.notmodified</name><value>false</value>
    <description>Do not index a page again when its signature is unchanged.</description>
  </property>
  <property>
    <name>indexer.indexwriters.file</name><value>index-writers.xml</value>
    <description>The file that configures index writers, if there is one.</description>
  </property>
  <property>
    <name>exchanges.exchanges.file</name><value>exchanges.xml</value>
    <description>The file that routes documents to index writers, if there is one.</description>
  </property>
  <!-- The database tools -->
  <property>
    <name>db.stats.score.quantiles</name><value>.01,.05,.1,.2,.25,.3,.4,.5,.6,.7,.75,.8,.9,.95,.99</value>
    <description>The quantiles of the score that readdb -stats prints.</description>
  </property>
  <property type="bool">
    <name>segment.reader.content.recode</name><value>false</value>
    <description>readseg converts content from its own charset to UTF-8, as with -recode.</description>
  </property>
  <property>
    <name>hostdb.string.fields</name><value>Content-Type</value>
    <description>Metadata of fetched pages whose values updatehostdb counts for each host.</description>
  </property>
  <property>
    <name>hostdb.numeric.fields</name><value>_rs_</value>
    <description>Metadata of fetched pages of which updatehostdb keeps each host's least, greatest, mean and
      percentiles; _rs_ is the response time in milliseconds.</description>
  </property>
  <property>
    <name>hostdb.percentiles</name><value>50,75,95,99</value>
    <description>Those percentiles.</description>
  </property>
  <property type="int" min="0">
    <name>hostdb.recheck.interval</name><value>86400000</value>
    <description>Milliseconds before updatehostdb looks a name up again, times one more than its
      failures.</description>
  </property>
  <property type="int">
    <name>hostdb.purge.failed.hosts.threshold</name><value>3</value>
    <description>A host whose name fails more lookups in a row than this loses its counts; -1 is
      never.</description>
  </property>
  <property type="int" min="1">
    <name>hostdb.num.resolvers.threads</name><value>25</value>
    <description>Lookups in flight in each task of updatehostdb.</description>
  </property>
  <property type="bool">
    <name>link.ignore.internal.host</name><value>true</value>
    <description>webgraph leaves out links within a host.</description>
  </property>
  <property type="bool">
    <name>link.ignore.internal.domain</name><value>true</value>
    <description>webgraph leaves out links within a domain.</description>
  </property>
  <property type="bool">
    <name>link.ignore.limit.page</name><value>true</value>
    <description>Of links that differ only in a query or in letter case, webgraph and linkrank count
      one.</description>
  </property>
  <property type="bool">
    <name>link.ignore.limit.domain</name><value>true</value>
    <description>Of the links between a page and a domain, webgraph and linkrank count one.</description>
  </property>
  <property type="bool">
    <name>link.delete.gone</name><value>false</value>
    <description>webgraph removes the links of pages that have gone or now redirect.</description>
  </property>
  <property type="int" min="1">
    <name>link.analyze.num.iterations</name><value>10</value>
    <description>How often linkrank passes scores along the links.</description>
  </property>
  <property type="float">
    <name>link.analyze.initial.score</name><value>1.0</value>
    <description>Each page's score before linkrank's first pass.</description>
  </property>
  <property type="float" min="0">
    <name>link.analyze.damping.factor</name><value>0.85</value>
    <description>The share of a page's rank that comes from its inlinks.</description>
  </property>
  <property type="float">
    <name>link.score.updater.clear.score</name><value>0.0</value>
    <description>The score that scoreupdater gives to URLs that are not in the web graph.</description>
  </property>
</configuration>
