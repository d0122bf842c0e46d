"""The fetcher: queues, politeness, robots.txt, redirects and retries, for every protocol."""
