<?xml version="1.0" encoding="UTF-8"?>
<!-- Applied beneath a conf folder's own nutch-default.xml: it turns off what cobnut adds to Nutch's crawl. -->
<configuration>
  <property><name>crawl.scope</name><value>any</value></property>
  <property><name>crawl.index</name><value>false</value></property>
  <property><name>crawl.round.seconds</name><value>-1</value></property>
  <property><name>crawl.wait.max</name><value>0</value></property>
  <property><name>crawl.retry.on.start</name><value>false</value></property>
  <property><name>crawl.sitemaps</name><value>false</value></property>
  <property><name>crawl.canonical</name><value>false</value></property>
  <property><name>crawl.traps</name><value>false</value></property>
  <property><name>fetcher.retries</name><value>0</value></property>
  <property><name>db.score.redirect.inherit</name><value>false</value></property>
  <property><name>db.fetch.retry.delay</name><value>86400</value></property>
  <property><name>db.fetch.retry.backoff</name><value>1</value></property>
  <property><name>db.fetch.retry.demote</name><value>true</value></property>
  <property><name>dedup.order</name><value>score,fetchTime,urlLength</value></property>
  <property><name>parser.skip.truncated.by.length</name><value>true</value></property>
  <property><name>parser.html.outlinks.ignore_tags</name><value> </value></property>
  <property><name>parser.html.outlinks.ignore_rels</name><value> </value></property>
  <property><name>parser.html.outlinks.ignore_empty</name><value>true</value></property>
  <property><name>urlnormalizer.basic.slashes.merge</name><value>true</value></property>
</configuration>
