"""All that a plugin author imports."""

from ._columns import datum_from, datum_schema, datum_to_row, datums_from, datums_to_frame, dump_json, load_json
from ._config import Configuration, Setting, Value, as_text
from ._counters import Counters, active_counters, current_counters
from ._dag import DAG, Edge, Lifetime, Movement, Part, Scheduling, Task, Vertex
from ._errors import CobnutError, ConfigError, DagError, FetchError, LockedError, ParseError, PluginError, StoreError
from ._files import RuleFile, decode_text, split_lines
from ._hooks import Command, Hooks, RoundReport, hookimpl
from ._points import API_VERSION, ExemptionFilter, Extension, FetchSchedule, IndexingFilter, IndexTarget, IndexWriter, Normalizer, ParseFilter, Parser, Protocol, Searcher, Signature, URLFilter
from ._records import Content, CrawlDatum, Document, Hit, Inlink, Outlink, Page, Parse, Request, Response, Status
from ._regex import REGEX_TIMEOUT, java_regex, java_replacement
from ._scoring import ScoringFilter
from ._urls import domain_of, host_of, origin_of, path_of, resolve, site_of

__all__ = ['API_VERSION', 'CobnutError', 'Command', 'ConfigError', 'Configuration', 'Content', 'Counters', 'CrawlDatum', 'DAG', 'DagError', 'Document', 'Edge', 'ExemptionFilter', 'Extension', 'FetchError', 'FetchSchedule', 'Hit', 'Hooks', 'IndexTarget', 'IndexWriter', 'IndexingFilter', 'Inlink', 'Lifetime', 'LockedError', 'Movement', 'Normalizer', 'Outlink', 'Page', 'Parse', 'ParseError', 'ParseFilter', 'Parser', 'Part', 'PluginError', 'Protocol', 'REGEX_TIMEOUT', 'Request', 'Response', 'RoundReport', 'RuleFile', 'Scheduling', 'ScoringFilter', 'Searcher', 'Setting', 'Signature', 'Status', 'StoreError', 'Task', 'URLFilter', 'Value', 'Vertex', 'active_counters', 'as_text', 'current_counters', 'datum_from', 'datum_schema', 'datum_to_row', 'datums_from', 'datums_to_frame', 'decode_text', 'domain_of', 'dump_json', 'hookimpl', 'host_of', 'java_regex', 'java_replacement', 'load_json', 'origin_of', 'path_of', 'resolve', 'site_of', 'split_lines']
