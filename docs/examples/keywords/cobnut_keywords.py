from cobnut.extension_points import Configuration, CrawlDatum, Outlink, Parse, ScoringFilter, Setting


class Keywords(ScoringFilter):
    """Follows first the links whose text holds a keyword."""

    settings = (
        Setting("keywords.words", "", list, "The words to look for in the text of links."),
        Setting("keywords.factor", 10, float, "What the score of such a link is multiplied by.", minimum=0),
    )

    def __init__(self, conf: Configuration) -> None:
        self.words = [word.lower() for word in conf.get_list("keywords.words")]
        self.factor = conf.get_float("keywords.factor")

    def distribute_score(self, datum: CrawlDatum, parse: Parse, links: list[Outlink]) -> None:
        for link in links:
            if any(word in link.anchor.lower() for word in self.words):
                link.score *= self.factor
                self.counters.add("keywords", "links")
