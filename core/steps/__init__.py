"""The steps of a crawl, each as vertices that can run alone or within a round."""
